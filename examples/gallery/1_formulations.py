"""
Formulations side by side
=========================

Six pairings of a regularizer and a loss, on the same triplets. Only the formulation differs.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from kcml_framework import MetricLearner, knn_error
from kcml_plugins.miners import NearestTriplets

X, y = load_wine(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(scale(X), y, test_size=0.5, random_state=0)
triplets = NearestTriplets(3, 3).mine(X_train, y_train, np.random.RandomState(0))

formulations = [
    ("frobenius", "hinge"),
    ("frobenius", "logistic"),
    ("logdet", "squared_hinge"),
    ("pull", "hinge"),
    ("trace", "hinge"),
    ("l21", "squared_hinge"),
]
figure, axes = plt.subplots(2, 3, figsize=(9, 6), layout="constrained")
for axis, (regularizer, loss) in zip(axes.flat, formulations, strict=True):
    learner = MetricLearner(regularizer, loss).fit_constraints(X_train, triplets)
    error = knn_error(learner.transform(X_train), y_train, learner.transform(X_test), y_test)
    name, solution = f"{regularizer} + {loss}", learner.solution_
    print(f"{name:25} {solution.solver:9} gap {solution.gap:.0e}, 1-NN error {error:.1%}")
    axis.imshow(solution.M / np.abs(solution.M).max(), cmap="RdBu_r", vmin=-1, vmax=1)
    axis.set(title=name, xticks=[], yticks=[])

# %%
# Each picture is M over its largest entry, red for positive and blue for negative. ``logdet`` keeps
# much of its prior, the identity, while ``pull`` puts its weight on a few features. The errors
# differ by a few rows of one split, which is too little to rank the formulations.
