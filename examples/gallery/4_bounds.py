"""
Fixed against adaptive bounds
=============================

Fixed bounds, as in ITML, ask every similar pair to come within one distance and every other pair
to pass another. Adaptive bounds, as in SEAML, ask each pair to move from where it started. The
regularizer, the loss and the pairs are the same on both sides.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from kcml_framework import Doublets, MetricLearner, knn_error
from kcml_framework.extend import Binding, squared_distances
from kcml_plugins.bounds import AdaptiveBounds, PercentileBounds
from kcml_plugins.miners import RandomDoublets

X, y = load_wine(return_X_y=True)
X = scale(X) / np.sqrt(X.shape[1])
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
random = np.random.RandomState(0)
pairs = RandomDoublets(400).mine(X_train, y_train, random)
before = squared_distances(X_train, pairs.indices)

figure, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
rules = {"fixed": PercentileBounds(), "adaptive": AdaptiveBounds()}
for axis, (name, rule) in zip(axes, rules.items(), strict=True):
    bounds = rule(Binding(X_train, pairs), random)
    bounded = Doublets(pairs.indices, pairs.similar, bounds)
    learner = MetricLearner(scale=None).fit_constraints(X_train, bounded)
    mapped = learner.transform(X_train)
    after = squared_distances(mapped, pairs.indices)
    missed = np.maximum(pairs.signs * (bounds - after), 0).mean()
    error = knn_error(mapped, y_train, learner.transform(X_test), y_test)
    print(f"{name:8} bounds missed by {missed:.2f} on average, 1-NN error {error:.1%}")
    for label, kind in (("similar", pairs.similar), ("dissimilar", ~pairs.similar)):
        order = np.argsort(before[kind])
        axis.scatter(before[kind], after[kind], s=8, alpha=0.5, label=label)
        axis.plot(before[kind][order], bounds[kind][order], label=f"bound for {label}")
    axis.set(title=name, xlabel="squared distance before")
axes[0].set(ylabel="squared distance after")
axes[0].legend()

# %%
# The fixed bounds press all similar pairs towards one distance. The adaptive ones let a similar
# pair that started far apart stay fairly far, and ask the most growth of the closest dissimilar
# pairs. On this split they are no easier to meet, and give no lower error.
#
# The adaptive rule is a reconstruction of SEAML's, not checked against its publication. In everyday
# use, pass a rule itself: ``MetricLearner(miner="random_doublets", bounds=rule)``.
