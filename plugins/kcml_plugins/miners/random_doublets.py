"""Doublets drawn from all pairs."""

import numpy as np

from kcml_framework import Doublets, Indices, Matrix, Miner, check_count, require_memory

# By default, as many pairs as the nearest miners give, and enough for small tables too.
_PAIRS_PER_ROW = 4
_PAIRS_AT_LEAST = 2000


class RandomDoublets(Miner):
    """Draw ``n_pairs`` pairs, half from all similar pairs and half from all dissimilar ones.

    The default is four for each row, and at least 2,000. Pairs are drawn with replacement.
    """

    def __init__(self, n_pairs: int | None = None) -> None:
        self.n_pairs = n_pairs

    def validate(self) -> None:
        check_count("n_pairs", self.n_pairs, least=2, optional=True)

    def mine(self, X: Matrix, y: Indices, random: np.random.RandomState) -> Doublets:
        total = self.n_pairs or max(_PAIRS_PER_ROW * len(y), _PAIRS_AT_LEAST)
        require_memory(100 * total, f"Drawing {total:,} pairs", "Lower n_pairs.")
        # Work on places in the rows sorted by class, where a class is a range to stay in or skip.
        order = np.argsort(y, kind="stable")
        sizes, starts = np.bincount(y)[y[order]], np.searchsorted(y[order], y[order])

        def draw(count: int, choices: Indices) -> tuple[Indices, Indices]:
            anchors = random.choice(len(y), count, p=choices / choices.sum())
            return anchors, random.randint(choices[anchors])

        anchors, picks = draw(total // 2, sizes - 1)
        near = starts[anchors] + picks
        similar = np.column_stack([anchors, near + (near >= anchors)])
        anchors, picks = draw(total - total // 2, len(y) - sizes)
        dissimilar = np.column_stack([anchors, picks + sizes[anchors] * (picks >= starts[anchors])])
        return Doublets(order[np.concatenate([similar, dissimilar])], np.arange(total) < total // 2)
