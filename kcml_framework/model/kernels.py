"""The paper's kernels, which turn metric learning into kernel classification."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.support.arrays import blocks
from kcml_framework.support.memory import require_memory
from kcml_framework.support.threads import parallel_run
from kcml_framework.support.types import Matrix
from kcml_framework.support.validation import check_tuples

# A square of this side stays in the second-level cache.
_TILE = 256


def doublet_kernel(pairs: ArrayLike, others: ArrayLike | None = None) -> Matrix:
    """Return ``K[a, b] = (z_a @ z_b) ** 2``, where z is the difference of a pair's two points.

    Parameters
    ----------
    pairs : array-like of shape (n_pairs, 2, n_features)
        The two points of each pair.
    others : array-like of shape (n_others, 2, n_features), default=None
        Other pairs. None takes ``pairs`` again.

    Returns
    -------
    ndarray of shape (n_pairs, n_others)
        The kernel matrix.
    """
    return _tuple_kernel(pairs, others, [1.0])


def triplet_kernel(triplets: ArrayLike, others: ArrayLike | None = None) -> Matrix:
    """Return ``K[a, b] = trace(T_a @ T_b)``, where T is a triplet's far scatter less its near one.

    Parameters
    ----------
    triplets : array-like of shape (n_triplets, 3, n_features)
        Each holds an anchor, a point that should be near it, and one that should be farther.
    others : array-like of shape (n_others, 3, n_features), default=None
        Other triplets. None takes ``triplets`` again.

    Returns
    -------
    ndarray of shape (n_triplets, n_others)
        The kernel matrix.
    """
    return _tuple_kernel(triplets, others, [-1.0, 1.0])


def signed_kernel(left: Matrix, left_signs: Matrix, right: Matrix, right_signs: Matrix) -> Matrix:
    """Return the inner products of the matrices ``Σ_t sign_t z_t z_tᵀ``.

    The differences z have shape (N, T, d), and their signs shape (N, T).
    """
    require_memory(
        8 * len(left) * len(right),
        f"A kernel matrix of {len(left):,} by {len(right):,} constraints",
        "Use fewer constraints, or a method that needs no kernel matrix.",
    )
    K = np.zeros((len(left), len(right)))

    def fill(tile: tuple[slice, slice]) -> None:
        down, across = tile
        for a, b in np.ndindex(left.shape[1], right.shape[1]):
            squares = (left[down, a] @ right[across, b].T) ** 2
            K[tile] += left_signs[down, a, None] * squares * right_signs[across, b]

    parallel_run(fill, list(product(blocks(len(left), _TILE), blocks(len(right), _TILE))))
    return K


def _tuple_kernel(tuples: ArrayLike, others: ArrayLike | None, signs: list[float]) -> Matrix:
    sides = []
    for side in (tuples, tuples if others is None else others):
        points = check_tuples(side, len(signs) + 1)
        sides += [points[:, :1] - points[:, 1:], np.tile(signs, (len(points), 1))]
    return signed_kernel(*sides)
