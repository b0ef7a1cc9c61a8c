r"""
Compose a method
================

Every method here minimises

.. math:: r(M) + C \sum_k w_k \, \mathrm{loss}(s_k, t_k)

where each constraint has a score :math:`s_k`, linear in M, and a target :math:`t_k`. Choose the
regularizer, the loss and the miner of constraints, and you have a method.
"""

# %%
# From registered parts
# ---------------------

from sklearn.datasets import load_wine

from kcml_framework import MetricLearner, registered

for kind in ("regularizer", "loss", "miner"):
    print(f"{kind}: {', '.join(registered(kind))}")

X, y = load_wine(return_X_y=True)
print(MetricLearner("logdet", "squared_hinge", "nearest_triplets").fit(X, y).solution_)

# %%
# Give a part as an object to set its parameters. Regularizers add, and a grid search reaches
# inside them.

from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from kcml_plugins.losses import HuberHinge
from kcml_plugins.regularizers import Frobenius, Pull

learner = MetricLearner(Frobenius() + Pull(weight=0.1), HuberHinge(delta=0.5))
knn = Pipeline([("metric", learner), ("knn", KNeighborsClassifier(3))])
search = GridSearchCV(knn, {"metric__loss__delta": [0.1, 1.0]}, cv=3).fit(X, y)
print(search.best_params_, f"accuracy {search.best_score_:.3f}")

# %%
# From a loss of your own
# -----------------------
# A loss needs a value and a derivative, and must be convex. This one cubes the shortfall.
# :func:`~kcml_framework.testing.check_loss` compares the two methods, and raises if they disagree.

import numpy as np

from kcml_framework import Loss
from kcml_framework.testing import check_loss


class CubedHinge(Loss):
    def value(self, scores, targets):
        return np.maximum(targets - scores, 0.0) ** 3

    def derivative(self, scores, targets):
        return -3.0 * np.maximum(targets - scores, 0.0) ** 2


check_loss(CubedHinge())
print(MetricLearner(loss=CubedHinge()).fit(X, y).solution_)

# %%
# There is no gap, so ``converged`` rests on the solver's stationarity test. A ``conjugate`` method
# would bring the proof back; the next tutorial writes one.
#
# From a regularizer of your own
# ------------------------------
# A smooth regularizer needs a value and a gradient. This one charges extra for mixing features.

from kcml_framework import Regularizer
from kcml_framework.evaluation.plots import plot_matrix
from kcml_framework.testing import check_regularizer


class NearlyDiagonal(Regularizer):
    def __init__(self, extra=30.0):
        self.extra = extra

    def value(self, M):
        return np.vdot(M, self.gradient(M)) / 2

    def gradient(self, M):
        return M + self.extra * (M - np.diag(np.diag(M)))


check_regularizer(NearlyDiagonal())
learner = MetricLearner(NearlyDiagonal(), CubedHinge()).fit(X, y)
plot_matrix(learner.metric_, load_wine().feature_names)
