"""``kcml adapt``."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from kcml_framework.cli import options
from kcml_framework.cli.options import INPUT, OUTPUT, only_given, option, refuse, switch
from kcml_framework.cli.output import check_output
from kcml_framework.cli.terminal import show, show_table
from kcml_framework.registry import preset, resolve
from kcml_framework.search.adapting import adapt_embeddings
from kcml_framework.supervision.matches import DEPTH
from kcml_framework.support.messages import counted

_NAMES = {"ndcg": "nDCG", "mrr": "MRR", "recall": "recall"}
_SEARCH = click.Path(exists=True, path_type=Path)


@click.command("adapt")
@click.argument("queries", type=_SEARCH)
@click.argument("documents", type=INPUT, required=False)
@option("-o --output", "The model to write, an .npz.", OUTPUT, required=True)
@option(
    "--matches",
    "Lines of a query, a document and perhaps a relevance, or a TREC or BEIR qrels file. "
    "Without it, rows match by their IDs, or else row i matches row i.",
    INPUT,
)
@switch("--counts", "The last cell of a match is a weight, such as clicks.")
@option("--test-matches", "The matches of other queries, only to be scored.", INPUT)
@option("--encoder", "The sentence-transformers model that embeds texts.", "NAME")
@option("--document-encoder", "The index's model, if that is another.", "NAME")
@option("--query-prompt", "What goes before each query; by default, the model's own.")
@option("--document-prompt", "The same for the documents.")
@option(
    "--cache",
    "The folder that keeps embeddings for the next run; by default ~/.cache/kcml.",
    click.Path(file_okay=False, path_type=Path),
)
@option("--general", "Like QUERIES, for a search on which to measure forgetting.", _SEARCH)
@option("--general-documents", "Like DOCUMENTS, for that search.", INPUT)
@option("--general-matches", "Like --matches, for that search.", INPUT)
@switch("--keep-fit", "Keep the fit even if held-out queries show no gain.")
@option("--query-ids", "The queries' names in --matches, one to a line.", INPUT)
@option("--document-ids", "The same for the documents.", INPUT)
@option("--query-column", "Which of a table's columns holds the queries.", "COLUMN")
@option("--document-column", "The same for the documents.", "COLUMN")
@option("--query-id-column", "The column of the queries' IDs.", "COLUMN")
@option("--document-id-column", "The same for the documents.", "COLUMN")
@option(
    "--side",
    "With query, only queries are mapped, and an index of the documents stays as it is.",
    ["both", "query"],
)
@option("--n-components", "Map to this many dimensions.", int)
@option("-C C", "The weight of the loss; smaller moves the map less.", float)
@option("--temperature", "The unit of the cosines in the softmax.", float)
@options.group
@options.device
@options.jobs("Threads to use.")
@option("-v --verbose", "Print each stage.", count=True)
@options.reading()
def adapt_command(*, output: Path, **given: Any) -> None:
    """Adapt an encoder's embeddings for search, from queries and the documents that match them.

    QUERIES and DOCUMENTS hold an embedding in each row or, with --encoder, a text. QUERIES alone is
    a BEIR folder, or a table with a question and its answer in each row. Held-out queries are
    scored before and after, and choose -C and --temperature if those are not given. It then learns
    from all the queries. If no gain was shown, it says so and writes a map that changes no ranking.
    """
    usual = resolve("method", preset("search")[0])
    settings = only_given({name: given.pop(name) for name in given.keys() & usual.get_params()})
    usual.set_params(**settings).validate()
    check_output(output, [".npz"], *given.values())
    if given["matches"] is None and not given["queries"].is_dir():
        refuse(["counts"], "without --matches")
    if given["encoder"] is None:
        refuse(["cache"], "without --encoder")
    metric, ratings, summary = adapt_embeddings(
        learner=lambda side: usual.set_params(**{"side": side} | settings),
        tune={"C", "temperature"} - settings.keys(),
        **given,
    )
    metric.save(output)
    kind = "test" if "test" in metric.provenance else "held-out"
    show(f"On {np.size(ratings['ndcg'][0].cases):,} {kind} queries:")
    rows = []
    for name, (before, after) in ratings.items():
        gain = after.points_over(before)
        rows.append([f"{_NAMES[name]}@{DEPTH}", f"{before.value:.1%}", f"{after.value:.1%}", gain])
    show_table(("score", "before", "after", "gain"), rows, right={1, 2, 3})
    show(*summary, f"Wrote {output}, which maps to {counted(metric.n_outputs, 'dimension')}.")
