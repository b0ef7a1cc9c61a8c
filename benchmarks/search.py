"""SearchAdapter at its defaults, beside the PyTorch loop that people write, in one run.

    python benchmarks/search.py DATA [--parts scores times nested few encoders million]

It needs PyTorch and, for the last two parts, the sentence-transformers and approximate extras.
"""

import argparse
import functools
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import RidgeCV

from kcml_framework import search_scores
from kcml_framework.extend import Indices, Matrix
from kcml_framework.search.inputs import SearchReader
from kcml_framework.support.arrays import blocks, unit_rows
from kcml_framework.support.encoder import Encoder
from kcml_plugins.methods import SearchAdapter
from measuring import best_of, peak_gb, timed
from reporting import arguments, print_table, remembered, run_parts

SETS = ("nl2bash", "medquad")
SETTINGS = {
    "Both sides": {},
    "Query only": {"side": "query"},
    "64 dimensions": {"n_components": 64},
}
RATES, EPOCHS = (0.001, 0.003), (3, 10, 30)
DRAWS = 5
#: The two are timed in turn this many times, and the best of each counts.
REPEATS = 3


class Search(NamedTuple):
    queries: Matrix
    documents: Matrix
    matches: Indices

    def of(self, queries: Indices) -> "Search":
        """Return these queries, with only the documents that they match."""
        queries = np.sort(queries)
        pairs = self.matches[np.isin(self.matches[:, 0], queries)]
        documents, numbers = np.unique(pairs[:, 1], return_inverse=True)
        matches = np.column_stack([np.searchsorted(queries, pairs[:, 0]), numbers])
        return Search(self.queries[queries], self.documents[documents], matches)

    def asking(self, queries: Indices) -> "Search":
        """Return the search of all documents by these queries."""
        return self._replace(matches=self.matches[np.isin(self.matches[:, 0], queries)])

    def ndcg(self, model: Any = None) -> float:
        queries, documents = self[:2]
        if model is not None:
            queries, documents = (
                model.transform_queries(queries),
                model.transform_documents(documents),
            )
        return 100 * search_scores(queries, documents, self.matches).ndcg


def load(folder: Path, name: str) -> tuple[Search, Search]:
    with np.load(folder / f"{name}.npz") as archive:
        whole = Search(*(archive[key] for key in Search._fields))
        train, test = np.split(np.arange(len(whole.queries)), [int(archive["n_train"])])
    return whole.of(train), whole.asking(test)


class Baseline:
    """A linear layer that starts at the identity or at PCA: in-batch InfoNCE, scale 20, Adam."""

    def __init__(
        self, train: Search, rate: float, side: str = "both", n_components: int = 0
    ) -> None:
        import torch

        self.side, rows = side, np.vstack(train[:2]).astype(np.float32)
        start = np.eye(rows.shape[1], dtype=np.float32)
        if n_components:
            start = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)[2][:n_components]
        self.layer = torch.nn.Linear(*start.shape[::-1])
        self.layer.weight.data, self.layer.bias.data = torch.tensor(start), torch.zeros(len(start))
        self.optimiser = torch.optim.Adam(self.layer.parameters(), rate)
        self.pairs = [
            torch.tensor(train[k][train.matches[:, k]], dtype=torch.float32) for k in (0, 1)
        ]
        self.random = torch.Generator().manual_seed(0)

    def run(self, epochs: int) -> "Baseline":
        import torch
        from torch.nn.functional import cross_entropy, normalize

        for _ in range(epochs):
            for batch in torch.randperm(len(self.pairs[0]), generator=self.random).split(256):
                queries, documents = self.layer(self.pairs[0][batch]), self.pairs[1][batch]
                documents = self.layer(documents) if self.side == "both" else documents
                logits = 20 * normalize(queries) @ normalize(documents).T
                self.optimiser.zero_grad()
                cross_entropy(logits, torch.arange(len(batch))).backward()
                self.optimiser.step()
        return self

    def transform_queries(self, X: Matrix) -> Matrix:
        W, b = (each.detach().numpy() for each in self.layer.parameters())
        return X.astype(np.float32) @ W.T + b

    def transform_documents(self, X: Matrix) -> Matrix:
        return self.transform_queries(X) if self.side == "both" else X


def side_by_side(train: Search, test: Search, settings: dict[str, Any]) -> list[float]:
    """Return both scores and both times. The baseline is tuned on a fifth of ``train``."""
    held, rest = np.split(
        np.random.RandomState(0).permutation(len(train.queries)), [len(train.queries) // 5]
    )
    scores = {}
    for rate in RATES:
        model = Baseline(train.of(rest), rate, **settings)
        for epochs, more in zip(EPOCHS, np.diff(EPOCHS, prepend=0), strict=True):
            scores[rate, epochs] = train.asking(held).ndcg(model.run(more))
    rate, epochs = max(scores, key=scores.__getitem__)
    theirs = test.ndcg(Baseline(train, rate, **settings).run(epochs))
    adapter, times = SearchAdapter(**settings).fit(*train.of(np.arange(200))), []
    for _ in range(REPEATS):
        run = functools.partial(Baseline(train, rate, **settings).run, EPOCHS[-1])
        times.append([timed(lambda: adapter.fit(*train))[0], timed(run)[0]])
    return [test.ndcg(adapter), theirs, *np.min(times, axis=0)]


def print_scores(options: argparse.Namespace) -> None:
    rows = []
    for name in SETS:
        train, test = load(options.data, name)
        for title, settings in SETTINGS.items():
            run = functools.partial(side_by_side, train, test, settings)
            figures = remembered(options.out / "search" / f"{name}-{title}.json", run)
            rows.append([name, title, *(f"{each:.1f}" for each in (test.ndcg(), *figures))])
    header = ["Data", "Map", "Unadapted", "SearchAdapter", "Baseline", "Seconds", "30 epochs"]
    print_table("nDCG@10 in %", header, rows)


def print_times(options: argparse.Namespace) -> None:
    """Time the adapter alone, as when two versions of it are compared."""
    rows = []
    for name in SETS:
        train, test = load(options.data, name)
        for title, settings in SETTINGS.items():
            fit = functools.partial(SearchAdapter(**settings).fit, *train)
            seconds, adapter = best_of(REPEATS, fit)
            rows.append([name, title, f"{test.ndcg(adapter):.1f}", f"{seconds:.2f}"])
    print_table("The adapter alone", ["Data", "Map", "nDCG@10", "Seconds"], rows)


def gains(train: Search, test: Search, count: int, side: str) -> list[float]:
    draws = (np.random.RandomState(seed).permutation(len(train.queries)) for seed in range(DRAWS))
    plain = test.ndcg()
    return [
        test.ndcg(SearchAdapter(side=side).fit(*train.of(each[:count]))) - plain for each in draws
    ]


def print_few(options: argparse.Namespace) -> None:
    rows, counts = [], (20, 50, 200)
    for name in SETS:
        for side in ("both", "query"):
            cells = []
            for count in counts:
                run = functools.partial(gains, *load(options.data, name), count, side)
                found = remembered(options.out / "search" / f"{name}-{side}-{count}.json", run)
                cells.append(f"{np.mean(found):+.1f} ({min(found):+.1f})")
            rows.append([name, side, *cells])
    header = ["Data", "Side", *(f"{count} queries" for count in counts)]
    print_table(f"Gain in nDCG@10: the mean of {DRAWS} draws, and the worst", header, rows)


def print_nested(options: argparse.Namespace) -> None:
    rows = []
    for name in SETS:
        train, test = load(options.data, name)
        queries, documents = map(SearchAdapter().fit(*train).transform, test[:2])
        cells = [Search(queries, documents, test.matches).ndcg()]
        for width in (64, 32):
            cells.append(Search(queries[:, :width], documents[:, :width], test.matches).ndcg())
            cells.append(test.ndcg(SearchAdapter(width).fit(*train)))
        rows.append([name, *(f"{each:.1f}" for each in cells)])
    header = ["Data", "All 384", "First 64", "Fit at 64", "First 32", "Fit at 32"]
    print_table("nDCG@10 of leading columns", header, rows)


def print_encoders(options: argparse.Namespace) -> None:
    """From the first 700 queries, map another encoder's queries to a MiniLM index."""
    rows, index = (
        [],
        Encoder.load("sentence-transformers/all-MiniLM-L6-v2", "document", None, "cpu"),
    )
    for name in ("intfloat/e5-small-v2", "sentence-transformers/all-mpnet-base-v2"):
        encoders = Encoder.load(name, "query", None, "cpu"), index
        reader = SearchReader(
            (None, None), (None, None), False, encoders, options.out / "embeddings"
        )
        data = reader.read(options.data / "nl2bash_texts", None, None)
        test = Search(data.queries.X, data.documents.X, data.tested.pairs)
        train = test._replace(matches=data.judged.pairs).of(np.arange(700))
        Q, D = (train[side][train.matches[:, side]] for side in (0, 1))
        left, _, right = np.linalg.svd((Q - Q.mean(0)).T @ (D - D.mean(0)), full_matrices=False)
        mapped = (
            RidgeCV(np.logspace(-3, 2, 11)).fit(Q, D).predict(test.queries),
            (test.queries - Q.mean(0)) @ left @ right,
            SearchAdapter(side="query").fit(*train).transform_queries(test.queries),
        )
        rows.append([name, *(f"{test._replace(queries=each).ndcg():.1f}" for each in mapped)])
    print_table(
        "Another encoder's queries", ["Queries", "Ridge", "Procrustes", "SearchAdapter"], rows
    )


def million() -> list[str]:
    """Documents lie about 10,000 topics. A query is its document, twisted and with noise added."""
    random, size = np.random.default_rng(0), 384
    topics, twist = random.standard_normal((10_000, size), np.float32), random.permutation(size)
    with tempfile.TemporaryDirectory() as folder:
        documents = np.lib.format.open_memmap(
            Path(folder, "X.npy"), "w+", np.float16, (10**6, size)
        )
        for block in blocks(len(documents), 10_000):
            noise = random.standard_normal(topics.shape, np.float32)
            documents[block] = unit_rows(random.permutation(topics) + noise)
        own = documents[:101_000].astype(np.float32)
        own += 2 * own[:, twist] + 0.1 * random.standard_normal(own.shape, np.float32)
        whole = Search(
            unit_rows(own).astype(np.float16),
            documents,
            np.arange(101_000).repeat(2).reshape(-1, 2),
        )
        del own
        adapter, test = SearchAdapter(verbose=1), whole.asking(np.arange(100_000, 101_000))
        started = time.process_time()
        adapter.fit(*whole.asking(np.arange(100_000)))
        seconds, peak = time.process_time() - started, peak_gb()
        return [f"{seconds:.0f}", f"{peak:.2f}", f"{test.ndcg():.1f}", f"{test.ndcg(adapter):.1f}"]


def print_million(options: argparse.Namespace) -> None:
    header = ["Processor seconds", "Peak GB", "nDCG@10 unadapted", "Adapted"]
    row = remembered(options.out / "search" / "million.json", million)
    print_table("100,000 generated queries, 1,000,000 documents of 384 columns", header, [row])


def main() -> None:
    parts = {"scores": print_scores, "times": print_times, "nested": print_nested, "few": print_few}
    parts |= {"encoders": print_encoders, "million": print_million}
    run_parts(arguments(__doc__), parts)


if __name__ == "__main__":
    main()
