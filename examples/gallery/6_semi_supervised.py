"""
Few labels, many unlabelled rows
================================

:class:`~kcml_plugins.methods.SemiSupervisedMetric` takes the label -1 to mean unlabelled, and
penalises the distances along a neighbour graph of all rows. Here five wines of each class have a
label. The unlabelled rows inform the scaling too, so ``smoothness=0`` is shown to separate that
from the graph's effect.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from kcml_framework import Euclidean, knn_error
from kcml_plugins.methods import FrobMetric, SemiSupervisedMetric

X, y = load_wine(return_X_y=True)
errors = {}
for seed in range(10):
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
    known = np.concatenate([np.flatnonzero(y_train == label)[:5] for label in range(3)])
    partial = np.full(len(y_train), -1)
    partial[known] = y_train[known]
    learners = {
        "Euclidean, standardised": Euclidean(scale="standard").fit(X_train[known], y_train[known]),
        "labelled rows only": FrobMetric(scale="standard").fit(X_train[known], y_train[known]),
    }
    for smoothness in (0, 0.1, 1):
        learner = SemiSupervisedMetric(smoothness=smoothness, scale="standard")
        learners[f"all rows, smoothness={smoothness}"] = learner.fit(X_train, partial)
    for name, learner in learners.items():
        rows, queries = learner.transform(X_train[known]), learner.transform(X_test)
        errors.setdefault(name, []).append(100 * knn_error(rows, y_train[known], queries, y_test))

figure, axis = plt.subplots(figsize=(7, 3), layout="constrained")
for name, values in errors.items():
    print(f"{name:25} 1-NN error {np.mean(values):4.1f} %, deviation {np.std(values):.1f}")
    axis.scatter(values, [name] * len(values), alpha=0.5)
axis.set(xlabel="1-NN error on each split (%)")
axis.invert_yaxis()

# %%
# On this data the graph makes no difference that stands out from the spread between splits. It can
# help only where near rows tend to share a class in a way that the labels do not already show, so
# compare with ``smoothness=0`` on your own data.
