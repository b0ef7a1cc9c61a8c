"""The random neighbour of NCA and MCML: row i picks row j with probability ∝ exp(-d(i, j))."""

from collections.abc import Iterator

import numpy as np

from kcml_framework import Matrix, Vector, blocks

_BLOCK_ENTRIES = 2**18
_FEWEST_ROWS = 32
# Smaller probabilities change no sum, and subnormal numbers make arithmetic very slow.
_LOWEST_EXPONENT = -200.0


def choice_blocks(n_rows: int) -> list[slice]:
    """Cut the rows so that one block's probabilities are few."""
    return blocks(n_rows, max(_BLOCK_ENTRIES // n_rows, _FEWEST_ROWS))


def block_choices(mapped: Matrix, norms: Vector, block: slice) -> tuple[Matrix, Vector]:
    """Return these rows' probabilities of picking each row, and the logs of their normalisers."""
    own = (np.arange(block.stop - block.start), np.arange(block.start, block.stop))
    chances = 2 * mapped[block] @ mapped.T
    chances -= norms
    chances[own] = -np.inf
    peaks = chances.max(axis=1)
    chances -= peaks[:, None]
    np.exp(np.maximum(chances, _LOWEST_EXPONENT, out=chances), out=chances)
    chances[own] = 0.0
    totals = chances.sum(axis=1)
    chances /= totals[:, None]
    return chances, np.log(totals) + peaks - norms[block]


def neighbor_choices(mapped: Matrix) -> Iterator[tuple[slice, Matrix, Vector]]:
    """Yield each block of rows with its :func:`block_choices`."""
    norms = np.einsum("ij,ij->i", mapped, mapped)
    for block in choice_blocks(len(mapped)):
        yield block, *block_choices(mapped, norms, block)
