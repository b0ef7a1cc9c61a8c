"""Neighbourhood components analysis."""

from dataclasses import KW_ONLY

import numpy as np

from kcml_framework.extend import Aim, Candidate, Problem, Recipe, Task, parameters
from kcml_plugins.losses import NeighborError
from kcml_plugins.methods._bases import LocalMethod
from kcml_plugins.miners import ClassLists

# The tuner's NCA is a quick one, held near its start and lenient to wrong labels. On more rows
# than this, even that would take longer than all the other candidates.
_QUICK = {"floor": 0.05, "prior": "identity", "n_candidates": 24, "tol": 0.01}
_MOST_TUNED_ROWS = 3000


@parameters
class NCA(LocalMethod):
    """Make each row's random neighbour as likely as possible to be of its own class.

    It is not convex. By default ``solution_.objective`` is the expected number of rows that their
    random neighbour misclassifies.

    Parameters
    ----------
    floor : float, optional
        With a floor ε, such as 0.05, each row costs ``-log(ε + (1 - ε) q)`` in place of ``1 - q``,
        where q is its chance of a right neighbour.
    tol : float
        Stop when a step gains less than this fraction of the objective at M = 0.

    References
    ----------
    Goldberger, Roweis, Hinton and Salakhutdinov, "Neighbourhood Components Analysis", 2004.
    """

    _: KW_ONLY
    floor: float | None = None
    tol: float = 1e-5

    def recipe(self) -> Recipe:
        return Recipe(self.regularizer(), NeighborError(self.floor), ClassLists(self.n_candidates))

    def make_problem(self, task: Task) -> Problem:
        # A row that is alone in its class is the anchor of no list, and is always misclassified.
        alone = 0 if task.y is None else int(np.sum(np.bincount(task.y) == 1))
        lost = (
            self._loss_weight(task) * alone * (1.0 if self.floor is None else -np.log(self.floor))
        )
        return super().make_problem(task).with_offset(lost)

    def candidates(self, aim: Aim) -> list[Candidate]:
        return (
            [Candidate(_QUICK, (self.C,))] if aim.votes and aim.n_rows <= _MOST_TUNED_ROWS else []
        )
