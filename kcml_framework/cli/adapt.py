"""``kcml adapt``."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from kcml_framework.cli.options import device_option, jobs_option
from kcml_framework.cli.paths import INPUT, OUTPUT, check_output
from kcml_framework.cli.terminal import show, show_table, tell
from kcml_framework.evaluation.holdout import held_out_fits
from kcml_framework.metric.metric import Metric
from kcml_framework.registry import preset, resolve
from kcml_framework.supervision.base import Rating
from kcml_framework.supervision.matches import DEPTH, Matches
from kcml_framework.supervision.search import stack_search
from kcml_framework.support.arrays import Matrix
from kcml_framework.tables.embeddings import aligned, read_embeddings
from kcml_framework.tables.errors import counted
from kcml_framework.tables.search import read_matches

# A recall below this many times that of a random ranking suggests rows that do not match.
_LIKE_CHANCE = 3
_NAMES = {"ndcg": "nDCG", "mrr": "MRR", "recall": "recall"}


@click.command("adapt")
@click.argument("queries", type=INPUT)
@click.argument("documents", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, required=True, help="The model to write, an .npz.")
@click.option(
    "--matches",
    type=INPUT,
    help="Lines of a query, a document and perhaps a relevance, or a TREC or BEIR qrels file. "
    "Without it, row i matches row i.",
)
@click.option("--query-ids", type=INPUT, help="The queries' names in --matches, one to a line.")
@click.option("--document-ids", type=INPUT, help="The same for the documents.")
@click.option(
    "--query-column", metavar="COLUMN", help="Which of a table's vectors are the queries."
)
@click.option("--document-column", metavar="COLUMN", help="The same for the documents.")
@click.option("--query-id-column", metavar="COLUMN", help="The column of the queries' IDs.")
@click.option("--document-id-column", metavar="COLUMN", help="The same for the documents.")
@click.option(
    "--side",
    type=click.Choice(["both", "query"]),
    help="With query, only queries are mapped, and an index of the documents stays as it is.",
)
@click.option("--n-components", type=int, help="Map to this many dimensions.")
@click.option("-C", "C", type=float, help="The weight of the loss; smaller moves the map less.")
@click.option("--temperature", type=float, help="The unit of the cosines in the softmax.")
@device_option
@jobs_option("Threads to use.")
@click.option("-v", "--verbose", count=True, help="Print each stage.")
def adapt_command(
    *,
    queries: Path,
    documents: Path,
    output: Path,
    matches: Path | None,
    query_ids: Path | None,
    document_ids: Path | None,
    query_column: str | None,
    document_column: str | None,
    query_id_column: str | None,
    document_id_column: str | None,
    **settings: Any,
) -> None:
    """Adapt embeddings for search, from queries and the documents that match them.

    QUERIES and DOCUMENTS hold an embedding in each row: .npy files, or tables, whose columns are
    matched by name. Where a table has a column of vectors, that is the embedding. It scores
    held-out queries before and after, and then learns from them all. If there was nothing to gain,
    it says so and writes a map that changes no ranking, unless --n-components asks for fewer
    dimensions.
    """
    given = {name: value for name, value in settings.items() if value is not None}
    learner = resolve("method", preset("search")[0]).set_params(**given)
    learner.validate()
    check_output(output, [".npz"], queries, documents, matches, query_ids, document_ids)
    if matches is None and (query_ids or document_ids):
        raise click.UsageError("Cannot use --query-ids or --document-ids without --matches.")
    asked = read_embeddings(queries, query_ids, query_column, query_id_column)
    corpus = read_embeddings(documents, document_ids, document_column, document_id_column)
    corpus = aligned(corpus, asked)
    tell(*asked.notes, *corpus.notes)
    listed = (None, None) if matches is None else read_matches(matches, asked, corpus)
    X, known = stack_search(asked.X, corpus.X, *listed)
    before, after, n_documents = *_held_out(learner, X, known), known.n_documents
    del X

    show(f"On {len(np.atleast_1d(before['ndcg'].cases)):,} held-out queries:")
    rows = []
    for name, title in _NAMES.items():
        gain, error = after[name].over(before[name])
        scores = (f"{each[name].value:.1%}" for each in (before, after))
        rows.append([f"{title}@{DEPTH}", *scores, f"{100 * gain:+.1f} ± {100 * error:.1f}"])
    show_table(("score", "before", "after", "gain"), rows, right={1, 2, 3})
    gained, size = after["ndcg"].beats(before["ndcg"]), asked.X.shape[1]
    if gained or (learner.n_components or size) < size:
        metric = learner.fit(asked.X, corpus.X, *listed).metric_
        if not gained:
            show(
                "There was nothing to gain beyond the noise. The model only reduces the dimensions."
            )
    else:
        show("There was nothing to gain beyond the noise, so the model changes no ranking.")
        metric = Metric(
            np.eye(size), np.ones(size), np.zeros(size), normalize=True, side=learner.side
        )
        metric = replace(metric, provenance={"method": "identity"})
    if after["recall"].value < _LIKE_CHANCE * DEPTH / n_documents < 1 and not gained:
        meant = "--matches is right" if matches else "row i matches row i, or give --matches"
        show(f"These scores are little better than chance. Check that {meant}.")
    scored = {name: [before[name].value, after[name].value] for name in _NAMES}
    made = metric.provenance | {"data": queries.name, "held_out": scored}
    # With this, `transform` reads such a table by its names and carries its IDs through.
    encoding, other = (each.encoding and each.encoding.to_dict() for each in (asked, corpus))
    made |= {"documents_encoding": other} if other else {}
    replace(metric, provenance=made, encoding=encoding or other).save(output)
    show(f"Wrote {output}, which maps to {counted(metric.n_outputs, 'dimension')}.")


def _held_out(learner: Any, X: Matrix, known: Matches) -> list[dict[str, Rating]]:
    """Return the ratings of held-out queries under the plain cosine, and under the learned map."""
    merits = [
        [known.searched(rows, fold) for rows in (X, mapped(learner))]
        for fold, mapped in held_out_fits(X, known)
    ]
    return [
        {name: Rating.of(np.concatenate([fold[name] for fold in folds])) for name in _NAMES}
        for folds in zip(*merits, strict=True)
    ]
