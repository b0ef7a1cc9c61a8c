"""Relevant component analysis, or within-class whitening."""

import numpy as np

from kcml_framework.extend import Aim, Candidate, Task, parameters
from kcml_plugins.methods._scatter import SHRINKAGES, InverseMethod, Scatter


@parameters
class RCA(InverseMethod):
    """Whiten the variation that should be ignored: M is the inverse of the within-class scatter.

    From pairs, that is half the scatter of the similar ones; of triplets and quadruplets it takes
    the near pairs. With ``normalize=True`` it is the usual baseline for verifying classes that
    training never saw.

    References
    ----------
    Bar-Hillel, Hertz, Shental and Weinshall, "Learning a Mahalanobis Metric from Equivalence
    Constraints", 2005.
    """

    def terms(self, task: Task) -> list[tuple[float, Scatter]]:
        if task.y is None:
            return [(2.0, self.pair_scatter(task, similar=True))]
        residuals = task.supervision.residuals(task.X)
        # A row that is alone in its class counts in the mean, with a residual of zero.
        scatter = self.scatter(task, residuals, np.ones(len(residuals)))
        return [(len(task.y) / len(residuals), scatter)]

    def candidates(self, aim: Aim) -> list[Candidate]:
        # Classes unseen in training vary in ways of their own, which only held-out ones can show.
        shares = (0.01, *SHRINKAGES) if aim.verifies else ("auto",)
        return [Candidate({"shrinkage": share}) for share in shares]
