"""Redraw the README's picture: python docs/make_picture.py"""

from pathlib import Path

from sklearn.datasets import load_wine

from kcml_framework.evaluation.plots import plot_before_after
from kcml_plugins.methods import LMNN

wine = load_wine()
X, y = wine.data, wine.target_names[wine.target]
figure = plot_before_after(LMNN().fit(X[::2], y[::2]), X[1::2], y[1::2])
figure.savefig(Path(__file__).with_name("before-after.png"), dpi=100)
