"""``kcml adapt``."""

from pathlib import Path
from typing import Any

import click
import numpy as np

from kcml_framework.cli import options
from kcml_framework.cli.options import INPUT, OUTPUT, refuse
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
@click.option("-o", "--output", type=OUTPUT, required=True, help="The model to write, an .npz.")
@click.option(
    "--matches",
    type=INPUT,
    help="Lines of a query, a document and perhaps a relevance, or a TREC or BEIR qrels file. "
    "Without it, rows match by their IDs, or else row i matches row i.",
)
@click.option(
    "--counts", is_flag=True, help="The last cell of a match is a weight, such as clicks."
)
@click.option("--test-matches", type=INPUT, help="The matches of other queries, only to be scored.")
@click.option(
    "--encoder", metavar="NAME", help="The sentence-transformers model that embeds texts."
)
@click.option("--document-encoder", metavar="NAME", help="The index's model, if that is another.")
@click.option("--query-prompt", help="What goes before each query; by default, the model's own.")
@click.option("--document-prompt", help="The same for the documents.")
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder that keeps embeddings for the next run; by default ~/.cache/kcml.",
)
@click.option(
    "--general", type=_SEARCH, help="Like QUERIES, for a search on which to measure forgetting."
)
@click.option("--general-documents", type=INPUT, help="Like DOCUMENTS, for that search.")
@click.option("--general-matches", type=INPUT, help="Like --matches, for that search.")
@click.option(
    "--keep-fit", is_flag=True, help="Keep the fit even if held-out queries show no gain."
)
@click.option("--query-ids", type=INPUT, help="The queries' names in --matches, one to a line.")
@click.option("--document-ids", type=INPUT, help="The same for the documents.")
@click.option(
    "--query-column", metavar="COLUMN", help="Which of a table's columns holds the queries."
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
@options.group
@options.device
@options.jobs("Threads to use.")
@click.option("-v", "--verbose", count=True, help="Print each stage.")
@options.reading(training=False)
def adapt_command(*, output: Path, **given: Any) -> None:
    """Adapt an encoder's embeddings for search, from queries and the documents that match them.

    QUERIES and DOCUMENTS hold an embedding in each row or, with --encoder, a text. QUERIES alone is
    a BEIR folder, or a table with a question and its answer in each row. Held-out queries are
    scored before and after, and choose -C and --temperature if those are not given. It then learns
    from all the queries. If no gain was shown, it says so and writes a map that changes no ranking.
    """
    usual = resolve("method", preset("search")[0])
    settings = {name: given.pop(name) for name in given.keys() & usual.get_params().keys()}
    settings = {name: value for name, value in settings.items() if value is not None}
    usual.set_params(**settings).validate()
    check_output(output, [".npz"], *(each for each in given.values() if isinstance(each, Path)))
    if given["matches"] is None and not given["queries"].is_dir():
        refuse(["counts"], "without --matches")
    if given["general"] is None:
        refuse(["general_documents", "general_matches"], "without --general")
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
        gain = "{:+.1f} ± {:.1f}".format(*(100 * each for each in after.over(before)))
        rows.append([f"{_NAMES[name]}@{DEPTH}", f"{before.value:.1%}", f"{after.value:.1%}", gain])
    show_table(("score", "before", "after", "gain"), rows, right={1, 2, 3})
    show(*summary, f"Wrote {output}, which maps to {counted(metric.n_outputs, 'dimension')}.")
