"""Pairs, triplets and chunks from labels, of which a negative one means none."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from kcml_framework.extend import Indices, Matrix, check_count, warn
from kcml_framework.supervision.classes import Classes, draw_pairs, warn_of_small_classes
from kcml_framework.supervision.labels import check_labels
from kcml_framework.support.types import Seed
from kcml_framework.support.validation import check_rows
from kcml_plugins.metric_learn._arguments import renamed
from kcml_plugins.miners import NearestTriplets

# Drawing this many times the pairs wanted finds nearly all of those that there are.
_DRAWS = (2, 20)


class Constraints:
    """Draws constraints from ``partial_labels``. Every row number refers to all of the rows."""

    def __init__(self, partial_labels: ArrayLike) -> None:
        self.partial_labels = np.asarray(partial_labels)

    def positive_negative_pairs(
        self,
        n_constraints: int | None = None,
        same_length: bool = False,
        random_state: Seed = None,
        num_constraints: int | str = "deprecated",
    ) -> tuple[Indices, Indices, Indices, Indices]:
        """Draw distinct similar and dissimilar pairs.

        Parameters
        ----------
        n_constraints : int, default=None
            How many of each kind. None is 20 times the square of the number of classes.
        same_length : bool, default=False
            Whether to give as many of each kind even if there are too few of one.
        random_state : int or RandomState, default=None
            Seeds the draw.
        num_constraints : int, default="deprecated"
            The old name of ``n_constraints``.

        Returns
        -------
        a, b, c, d : ndarrays of row numbers
            Rows ``a[i]`` and ``b[i]`` are similar, and ``c[i]`` and ``d[i]`` are dissimilar.
        """
        rows, classes = labelled(self.partial_labels)
        wanted = renamed("num_constraints", num_constraints, "n_constraints", n_constraints)
        wanted = 20 * (int(classes.max()) + 1) ** 2 if wanted is None else wanted
        check_count("n_constraints", wanted)
        Classes.of(classes, len(classes))
        random = check_random_state(random_state)
        for draws in _DRAWS:
            drawn = draw_pairs(classes, 2 * draws * wanted, random)
            kinds = [_distinct(drawn.indices[drawn.similar == kind])[:wanted] for kind in (1, 0)]
            fewest = min(map(len, kinds))
            if fewest == wanted:
                break
        else:
            warn(
                f"Only {len(kinds[0]):,} similar and {len(kinds[1]):,} dissimilar pairs were "
                f"found, of the {wanted:,} of each that n_constraints asks for."
            )
        near, far = (rows[pairs[: fewest if same_length else None]] for pairs in kinds)
        return near[:, 0], near[:, 1], far[:, 0], far[:, 1]

    def generate_knntriplets(self, X: ArrayLike, k_genuine: int, k_impostor: int) -> Indices:
        """Join each row with each of its nearest classmates and each of its nearest other rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        k_genuine : int
            How many classmates.
        k_impostor : int
            How many rows of other classes.

        Returns
        -------
        ndarray of shape (n_triplets, 3)
            The row numbers of each anchor, near row and far row.
        """
        check_count("k_genuine", k_genuine)
        check_count("k_impostor", k_impostor)
        points = check_rows(X)
        rows, classes = labelled(self.partial_labels, len(points))
        supervision = Classes.of(self.partial_labels[rows], len(rows))
        warn_of_small_classes(supervision, k_genuine, k_impostor)
        miner = NearestTriplets(k_genuine, k_impostor)
        return rows[miner.mine(points[rows], classes, check_random_state(0)).indices]

    def chunks(
        self,
        n_chunks: int = 100,
        chunk_size: int = 2,
        random_state: Seed = None,
        num_chunks: int | str = "deprecated",
    ) -> Indices:
        """Draw chunks, each of some random rows of one class.

        Parameters
        ----------
        n_chunks : int, default=100
            How many.
        chunk_size : int, default=2
            The rows in each.
        random_state : int or RandomState, default=None
            Seeds the draw.
        num_chunks : int, default="deprecated"
            The old name of ``n_chunks``.

        Returns
        -------
        ndarray of shape (n_samples,)
            Each row's chunk, or -1 for none.
        """
        n_chunks = renamed("num_chunks", num_chunks, "n_chunks", n_chunks)
        check_count("n_chunks", n_chunks)
        check_count("chunk_size", chunk_size)
        rows, classes = labelled(self.partial_labels)
        random = check_random_state(random_state)
        # Each class gives as many whole chunks as it can, of its rows in a random order.
        order = np.lexsort([random.permutation(len(rows)), classes])
        ranks = np.arange(len(rows)) - np.searchsorted(classes[order], classes[order])
        whole = ranks < np.bincount(classes)[classes[order]] // chunk_size * chunk_size
        members = random.permutation(rows[order[whole]].reshape(-1, chunk_size))
        if len(members) < n_chunks:
            raise ValueError(
                f"The labels give {len(members):,} chunks of {chunk_size} rows at most, and "
                f"n_chunks={n_chunks}. Lower n_chunks or chunk_size."
            )
        chunks = np.full(len(self.partial_labels), -1)
        chunks[members[:n_chunks]] = np.arange(n_chunks)[:, None]
        return chunks


def wrap_pairs(X: ArrayLike, constraints: Any) -> tuple[Matrix, Indices]:
    """Turn four arrays of row numbers into pairs of points, and labels of +1 and -1."""
    a, b, c, d = (np.asarray(ends, np.int64) for ends in constraints)
    pairs = np.column_stack([np.append(a, c), np.append(b, d)])
    return np.asarray(X)[pairs], np.repeat([1, -1], [len(a), len(c)])


def labelled(y: Any, n_rows: int | None = None) -> tuple[Indices, Indices]:
    """Return the rows whose label is not a negative number, and their classes from 0."""
    names, classes = check_labels(y, len(y) if n_rows is None else n_rows)
    n_negative = int(np.sum(names < 0)) if names.dtype.kind in "if" else 0
    rows = np.flatnonzero(classes >= n_negative)
    if not len(rows):
        raise ValueError("Every label is negative, which means unlabelled. Label some rows.")
    return rows, classes[rows] - n_negative


def _distinct(pairs: Indices) -> Indices:
    return pairs[np.sort(np.unique(pairs @ [pairs.max() + 1, 1], return_index=True)[1])]
