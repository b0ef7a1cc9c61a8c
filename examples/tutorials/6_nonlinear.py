"""
A nonlinear metric
==================

A Mahalanobis metric is a linear map. For a nonlinear one, put a kernel feature map in front of it.

Two rings, with two columns of noise, defeat a linear map when the task is search: no such map
brings opposite sides of a ring together.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from kcml_framework import Euclidean, MetricLearner, knn_error, map_at_r
from kcml_plugins.methods import TripletSVM

X, y = make_circles(600, noise=0.1, factor=0.5, random_state=0)
X = np.column_stack([X, np.random.RandomState(0).normal(scale=0.5, size=(len(X), 2))])
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)

# %%
# Nystroem's features approximate an RBF kernel, and their number sets the size of M. They share one
# unit, so ``scale="global"`` suits them. The feature map alone is scored too, to show what the
# metric adds.


def feature_map():
    return Nystroem(gamma=0.3, n_components=40, random_state=0)


metric = MetricLearner(loss="squared_hinge", miner="mixed_triplets", scale="global")
models = {
    "Euclidean": Euclidean(scale=None),
    "linear metric": TripletSVM(scale="global"),
    "feature map": feature_map(),
    "feature map + metric": make_pipeline(feature_map(), metric),
}
figure, axes = plt.subplots(1, len(models), figsize=(11, 3), layout="constrained")
for axis, (name, model) in zip(axes, models.items(), strict=True):
    train, test = model.fit(X_train, y_train).transform(X_train), model.transform(X_test)
    error, precision = knn_error(train, y_train, test, y_test, k=3), map_at_r(test, y_test)
    print(f"{name:21} 3-NN error {error:5.1%}, MAP@R {precision:.2f}")
    axis.scatter(*PCA(2).fit_transform(test).T, c=np.where(y_test, "C1", "C0"), s=8)
    axis.set(title=name, xticks=[], yticks=[])

# %%
# The pictures show the held-out rows on the two leading axes of each space. The linear metric plays
# down the noise, which helps k-NN, but the rings stay rings and MAP@R stays low.
#
# Tune ``gamma`` together with ``C``, in a grid search over the pipeline. ``Metric.save`` keeps only
# the linear step, so store the fitted feature map beside it.
