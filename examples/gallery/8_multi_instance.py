"""
Labels on bags
==============

Two photographs are known to share a person, but not which face is theirs.
:class:`~kcml_plugins.methods.MultiInstanceMetric` learns from such pairs of bags. Here a bag holds
two images of digits, and two bags are similar if they have a digit in common.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.metrics import roc_curve

from kcml_framework import Doublets, pair_roc_auc
from kcml_plugins.methods import DoubletSVM, MultiInstanceMetric

X, y = load_digits(return_X_y=True)
random = np.random.RandomState(0)
train, test = random.permutation(len(X))[:1600].reshape(2, 400, 2)
X = PCA(16, random_state=0).fit(X[train.ravel()]).transform(X)


def draw_pairs(bags):
    """Return pairs of bags, whether each holds a match, and the four pairs of rows in each."""
    pairs = np.array([random.choice(len(bags), 2, replace=False) for _ in range(1000)])
    rows = np.stack([bags[pairs[:, 0]].repeat(2, axis=1), np.tile(bags[pairs[:, 1]], 2)], axis=2)
    return pairs, (y[rows[..., 0]] == y[rows[..., 1]]).any(axis=1), rows.reshape(-1, 2)


pairs, similar, row_pairs = draw_pairs(train)
learner = MultiInstanceMetric().fit(list(X[train]), pairs, similar)
print(learner.solution_)

matched = y[train[pairs, learner.matches_]][similar]
print(f"The chosen rows are the same digit in {np.mean(matched[:, 0] == matched[:, 1]):.0%}")

# %%
# The problem is not convex, so nothing is proven, and the solution says so.
#
# The obvious alternative copies each label to all four pairs of rows, most of which do not match.
# Both are scored on new bags, by the distance of their closest rows.

copied = DoubletSVM().fit_constraints(X, Doublets(row_pairs, similar.repeat(4)))
pairs, similar, row_pairs = draw_pairs(test)
points = X[row_pairs]
distances = {
    "Euclidean": np.linalg.norm(points[:, 0] - points[:, 1], axis=1).reshape(-1, 4).min(axis=1),
    "labels copied": copied.pair_distance(points).reshape(-1, 4).min(axis=1),
    "multi-instance": learner.bag_distance(list(X[test]), pairs),
}
figure, axis = plt.subplots(figsize=(5, 4), layout="constrained")
for name, values in distances.items():
    print(f"{name:14} ROC AUC {pair_roc_auc(values, similar):.3f}")
    axis.plot(*roc_curve(similar, -values)[:2], label=name)
axis.set(xlabel="dissimilar pairs accepted", ylabel="similar pairs accepted")
axis.legend()
