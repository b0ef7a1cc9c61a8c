"""
Projecting against constraining
===============================

``psd="project"`` solves over all symmetric matrices and then drops the negative eigenvalues.
``psd="constrain"`` solves over PSD matrices. With the same triplets, these are triplet-SVM and
FrobMetric.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from kcml_framework import MetricLearner, knn_error
from kcml_framework.extend import Problem, positive_part
from kcml_plugins.losses import Hinge
from kcml_plugins.miners import NearestTriplets
from kcml_plugins.regularizers import Frobenius

X, y = load_breast_cancer(return_X_y=True)
X = scale(X) / np.sqrt(X.shape[1])
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
triplets = NearestTriplets().mine(X_train, y_train, np.random.RandomState(0))
problem = Problem(X_train, triplets, Frobenius(), Hinge(), C=30)

figure, axis = plt.subplots(figsize=(6, 3.5), layout="constrained")
for psd in ("project", "constrain"):
    learner = MetricLearner(psd=psd, C=problem.C, scale=None).fit_constraints(X_train, triplets)
    M = learner.solution_.M
    error = knn_error(learner.transform(X_train), y_train, learner.transform(X_test), y_test)
    print(
        f"{psd:9} objective {problem.objective(M):.1f} as solved, "
        f"{problem.objective(positive_part(M)):.1f} as used; 1-NN error {error:.1%}"
    )
    axis.plot(np.linalg.eigvalsh(M)[::-1], "o-", label=psd)
axis.axhline(0, color="grey", linewidth=0.5)
axis.set(xlabel="direction", ylabel="eigenvalue of the solver's M")
axis.legend()

# %%
# The free solution reaches a lower objective by using negative eigenvalues. Once they are dropped
# it is worse than the constrained one, which is the best PSD matrix there is. The k-NN error need
# not follow the objective.
