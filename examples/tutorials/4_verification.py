"""
Verification from pairs
=======================

Decide whether two images show the same digit, given only pairs marked the same or different.
"""

# %%
# Make pairs
# ----------
# Pairs are arrays of shape (N, 2, d). Split the images first, so that no image is in both a
# training pair and a test pair.

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from kcml_plugins.miners import RandomDoublets

X, y = load_digits(return_X_y=True)
random = np.random.RandomState(0)
train, valid, test = np.array_split(random.permutation(len(X)), 3)
X = PCA(20, random_state=0).fit(X[train]).transform(X)


def draw_pairs(rows):
    doublets = RandomDoublets(3000).mine(X[rows], y[rows], random)
    return X[rows][doublets.indices], doublets.similar


train_pairs, train_same = draw_pairs(train)
valid_pairs, valid_same = draw_pairs(valid)
test_pairs, test_same = draw_pairs(test)

# %%
# Learn the metric
# ----------------
# :class:`~kcml_framework.PairClassifier` wraps any method that accepts doublets. Its default starts
# from the given distance, and moves only as far as the pairs carry it.

from kcml_framework import PairClassifier, equal_error_rate, pair_roc_auc
from kcml_framework.evaluation.plots import plot_pair_distances

verifier = PairClassifier().fit(train_pairs, train_same)

euclidean = np.linalg.norm(test_pairs[:, 0] - test_pairs[:, 1], axis=1)
for name, distances in (("Euclidean", euclidean), ("learned", verifier.pair_distance(test_pairs))):
    area, rate = pair_roc_auc(distances, test_same), equal_error_rate(distances, test_same)
    print(f"{name:10} ROC AUC {area:.3f}, equal error rate {rate:.1%}")

plot_pair_distances(verifier.metric_, test_pairs, test_same)

# %%
# Set the threshold
# -----------------
# The fit sets the threshold for accuracy on the training pairs. If a false accept costs more than a
# false reject, set it again on held-out pairs. The rate asked for holds on those pairs, and only
# roughly on new ones.


def report(name):
    accepted = verifier.predict(test_pairs) == 1
    print(
        f"{name:11} threshold {verifier.threshold_:.2f}: accepts {accepted[test_same].mean():.1%} "
        f"of same pairs and {accepted[~test_same].mean():.1%} of different ones"
    )


report("as fitted")
verifier.calibrate_threshold(valid_pairs, valid_same, "false_accept_rate", max_rate=0.01)
report("calibrated")

# %%
# ``verifier.metric_.save`` keeps the threshold with the metric, and ``Metric.predict_pairs``
# applies it.
