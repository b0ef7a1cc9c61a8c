"""
A first metric
==============

Learn a distance from class labels, check that it helps, and save it. Install KCML first, with
``pip install .`` in a clone.
"""

# %%
# Fit
# ---
# The wine data has 13 measurements in unrelated units. A method is a scikit-learn transformer, and
# scales the features itself.

from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from kcml_plugins.methods import TripletSVM

X, y = load_wine(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0, stratify=y)
learner = TripletSVM().fit(X_train, y_train)
print(learner.solution_)

# %%
# ``gap`` is a proof: the objective is within that fraction of the optimum.
#
# Look
# ----
# After ``transform``, Euclidean distance is the learned distance. These rows were held out.

from kcml_framework.evaluation.plots import plot_before_after

plot_before_after(learner.metric_, X_test, y_test)

# %%
# Check that it helps
# -------------------
# :func:`~kcml_framework.compare` cross-validates the 1-NN error beside three baselines. Here,
# standardising the features already gives most of the gain, and linear discriminant analysis does
# best of all. Always look at the baselines.

from kcml_framework import compare

table = compare(["triplet_svm", "doublet_svm", "lmnn"], X, y)
print(table[["error", "error_std"]].round(3))

# %%
# Keep it
# -------
# A :class:`~kcml_framework.Metric` is all that is needed later. Its file holds no pickle.

from pathlib import Path
from tempfile import TemporaryDirectory

from kcml_framework import Metric, knn_error

with TemporaryDirectory() as folder:
    learner.metric_.save(Path(folder) / "wine.npz")
    metric = Metric.load(Path(folder) / "wine.npz")

error = knn_error(metric.transform(X_train), y_train, metric.transform(X_test), y_test, k=3)
print(f"3-NN error on the held-out rows: {error:.1%}")
