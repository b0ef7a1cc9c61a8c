"""The interface of a miner."""

from abc import ABC, abstractmethod

import numpy as np

from kcml_framework.model.constraints import Constraints, LazyConstraints
from kcml_framework.model.part import Part
from kcml_framework.support.arrays import Indices, Matrix


class Miner(Part, ABC):
    """Turns class labels into constraints."""

    @abstractmethod
    def mine(
        self, X: Matrix, y: Indices, random: np.random.RandomState
    ) -> Constraints | LazyConstraints:
        """Return constraints on the rows of X. Classes are numbered from 0 in ``y``."""

    def neighbors_wanted(self) -> tuple[int, int]:
        """Return how many rows of its own class, and of others, each row needs.

        The learner warns of the classes that are too small for this.
        """
        return 1, 1
