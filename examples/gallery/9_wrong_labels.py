"""
Wrong labels
============

A method that mines each row's nearest rows of other classes finds exactly the mislabelled ones. By
default KCML looks for evidence of that, and leaves the doubtful rows out. Here a growing share of
the training digits gets a random label; the test labels are true.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from kcml_framework import DoubtfulLabelWarning, Euclidean, NoGainWarning, knn_error
from kcml_plugins.methods import TripletSVM

X, X_test, truth, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
random = np.random.RandomState(0)
lots, guesses = random.rand(len(X)), random.randint(10, size=len(X))
learners = {
    "Euclidean": Euclidean(),
    "clean=False": TripletSVM(clean=False),
    "default": TripletSVM(),
}

shares, errors = [0, 0.1, 0.2, 0.3], {name: [] for name in learners}
for share in shares:
    y = np.where(lots < share, guesses, truth)
    for name, learner in learners.items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DoubtfulLabelWarning)
            warnings.simplefilter("ignore", NoGainWarning)
            rows = learner.fit_transform(X, y)
        errors[name].append(100 * knn_error(rows, y, learner.transform(X_test), y_test, k=9))

figure, axis = plt.subplots(figsize=(6, 3.5), layout="constrained")
for name, values in errors.items():
    axis.plot(100 * np.array(shares), values, marker="o", label=name)
axis.set(xlabel="Training labels redrawn (%)", ylabel="9-NN test error (%)")
axis.legend()

# %%
# The suspects
# ------------
# ``doubtful_`` holds the numbers of the rows that were left out: the ones to look at again.

doubtful, wrong = learners["default"].doubtful_, y != truth
print(f"{len(doubtful)} doubtful rows hold {wrong[doubtful].sum()} of the {wrong.sum()} wrong ones")

figure, axes = plt.subplots(1, 8, figsize=(8, 1.4), layout="constrained")
for axis, row in zip(axes, doubtful, strict=False):
    axis.imshow(X[row].reshape(8, 8), cmap="gray_r")
    axis.set(title=f"labelled {y[row]}", xticks=[], yticks=[])
