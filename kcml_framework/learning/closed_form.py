"""Learners that need no solver."""

from abc import abstractmethod

import numpy as np

from kcml_framework.learning.learner import Learner
from kcml_framework.learning.parameters import parameters
from kcml_framework.learning.task import Task
from kcml_framework.model.part import checked
from kcml_framework.model.solution import Solution
from kcml_framework.model.space import Point
from kcml_framework.support.arrays import Matrix


@parameters
class ClosedForm(Learner):
    """The base of a learner whose map is a formula. A subclass gives :meth:`factor`."""

    @abstractmethod
    def factor(self, task: Task) -> Matrix:
        """Return L, with a column for each of ``task.X``. ``task.known()`` is the supervision."""

    def optimise(self, task: Task, start: Solution | None) -> Solution:
        L = np.asarray(self.factor(task))
        L = checked(self, "factor", L, (len(L), task.X.shape[1]))
        point = Point.of_factor(L)
        return Solution.at(point, 0.0, None, np.nan, None, True, solver="closed form", n_iter=1)
