"""``kcml adapt``."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from kcml_framework.cli import options
from kcml_framework.cli.options import INPUT, OUTPUT, refuse
from kcml_framework.cli.output import check_output
from kcml_framework.cli.terminal import show, show_table
from kcml_framework.evaluation.adapting import adapt_embeddings
from kcml_framework.registry import preset, resolve
from kcml_framework.supervision.matches import DEPTH
from kcml_framework.support.messages import counted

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
@options.device
@options.jobs("Threads to use.")
@click.option("-v", "--verbose", count=True, help="Print each stage.")
def adapt_command(*, output: Path, **given: Any) -> None:
    """Adapt embeddings for search, from queries and the documents that match them.

    QUERIES and DOCUMENTS hold an embedding in each row: .npy files, or tables, whose columns are
    matched by name. Where a table has a column of vectors, that is the embedding. It scores
    held-out queries before and after, and then learns from them all. If there was nothing to gain,
    it says so and writes a map that changes no ranking, unless --n-components asks for fewer
    dimensions.
    """
    learner = resolve("method", preset("search")[0])
    settings = {name: given.pop(name) for name in given.keys() & learner.get_params().keys()}
    learner.set_params(**{name: value for name, value in settings.items() if value is not None})
    learner.validate()
    check_output(output, [".npz"], *(each for each in given.values() if isinstance(each, Path)))
    if given["matches"] is None:
        refuse(["query_ids", "document_ids"], "without --matches")
    metric, ratings, summary = adapt_embeddings(learner=learner, **given)
    metric.save(output)
    show(f"On {np.size(ratings['ndcg'][0].cases):,} held-out queries:")
    rows = []
    for name, (before, after) in ratings.items():
        gain = "{:+.1f} ± {:.1f}".format(*(100 * each for each in after.over(before)))
        rows.append([f"{_NAMES[name]}@{DEPTH}", f"{before.value:.1%}", f"{after.value:.1%}", gain])
    show_table(("score", "before", "after", "gain"), rows, right={1, 2, 3})
    show(*summary, f"Wrote {output}, which maps to {counted(metric.n_outputs, 'dimension')}.")
