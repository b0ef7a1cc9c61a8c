"""What the miners of lists share: the near rows, and a weighted sample that stands for the rest."""

from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from kcml_framework.extend import (
    Backend,
    Doublets,
    Indices,
    LazyLists,
    Matrix,
    Miner,
    parameters,
    require_memory,
)
from kcml_framework.model.lists import BYTES_PER_CANDIDATE
from kcml_framework.support.checks import at_least

#: Up to this many rows, matrix products over all pairs cost about as much as a sample.
ALL_UP_TO = 1024
#: The candidates are shared out in this many parts.
PARTS = 6


@parameters
class ListMiner(Miner):
    """Gives each row ``n_candidates`` others. By default all, if the rows are few."""

    #: The length of a list, where there are too many rows to list them all.
    usual: ClassVar[int]

    n_candidates: Annotated[int | None, at_least(PARTS, optional=True)] = None

    def width(self, n_rows: int) -> int:
        """Return the length of a list. If it is ``n_rows - 1``, every candidate is listed."""
        usual = n_rows if n_rows <= ALL_UP_TO else self.usual
        width = min(self.n_candidates or usual, n_rows - 1)
        require_memory(
            BYTES_PER_CANDIDATE * n_rows * width,
            f"Listing {width:,} candidates for each of {n_rows:,} rows",
            "Lower n_candidates, or use fewer rows.",
        )
        return width


class Candidates(LazyLists):
    """The lists of the first ``len(y)`` rows, and the pairs that set the unit of distance."""

    def __init__(
        self, y: NDArray[Any], width: int, unit: Doublets, backend: Backend, seed: int
    ) -> None:
        self.y = y
        self._width = width
        self._unit = unit
        self.backend = backend
        self._seed = seed
        self.n_candidates = len(y) * (len(y) - 1)
        self.too_long = width < len(y) - 1

    @property
    def fixed(self) -> Doublets:
        return self._unit


def near_and_sampled(
    near: Indices, sizes: Indices, n_random: int, random: np.random.RandomState
) -> tuple[Indices, Matrix]:
    """Return places in each anchor's pool of ``sizes`` rows, and how many rows each stands for.

    They are the ``near`` places, and ``n_random`` of the others. A pool that small is listed whole.
    """
    n_near = near.shape[1]
    sizes = sizes[:, None]
    step = np.maximum(sizes - n_near, 0) / n_random
    drawn = ((np.arange(n_random) + random.rand(len(near), n_random)) * step).astype(np.int64)
    for taken in np.sort(near, axis=1).T:
        drawn += drawn >= taken[:, None]
    counts = np.hstack([np.ones(near.shape), np.broadcast_to(step, drawn.shape)])
    slots = np.arange(n_near + n_random)
    small = sizes <= len(slots)
    copies = (len(slots) - 1 - slots % sizes) // sizes + 1
    return np.where(small, slots % sizes, np.hstack([near, drawn])), np.where(
        small, 1 / copies, counts
    )
