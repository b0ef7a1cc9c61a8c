"""The interface of a miner."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from kcml_framework.compute.backends import Backend
from kcml_framework.compute.choice import backend_for
from kcml_framework.model.constraints import Constraints, Unlisted
from kcml_framework.model.part import Part
from kcml_framework.support.copying import copied
from kcml_framework.support.types import Indices, Matrix


class Miner(Part, ABC):
    """Turns class labels into constraints."""

    #: What ``y`` holds: ``"classes"``; ``"target"``, a number of unit variance for each row; or
    #: ``"matches"``, a :class:`Matches` of the queries and documents that the rows are.
    takes: ClassVar[str] = "classes"
    #: If set, a number for each row, and rows are compared only with those of the same number.
    row_groups: Indices | None = None
    _backend: Backend | None = None

    @property
    def backend(self) -> Backend:
        """Where to search for neighbours."""
        return backend_for(self._backend)

    def on(self, backend: Backend) -> Self:
        """Return a copy that searches on this backend."""
        return copied(self, _backend=backend)

    def without(self, rows: Indices) -> Self:
        """Return the miner for the data less these rows."""
        groups = self.row_groups
        return self if groups is None else copied(self, row_groups=np.delete(groups, rows))

    @abstractmethod
    def mine(self, X: Matrix, y: Indices, random: np.random.RandomState) -> Constraints | Unlisted:
        """Return constraints on the rows of X. Classes are numbered from 0 in ``y``."""

    def neighbors_wanted(self) -> tuple[int, int]:
        """Return how many rows of its own class, and of others, each row needs.

        The learner warns of the classes that are too small for this.
        """
        return 1, 1
