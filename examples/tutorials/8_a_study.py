"""
From a plugin to a paper's table
================================

Is the pseudo-Huber hinge of :doc:`3_write_a_plugin` any better than the losses that it is like? A
:class:`~kcml_framework.Study` gives every method the same folds, and tunes each inside the training
part.
"""

import sys
import tempfile

sys.path.append("../plugin")
import kcml_pseudo_huber

from kcml_framework import MetricLearner, Study, register, unregister

register(kcml_pseudo_huber)

# %%
# Name the data and the methods
# -----------------------------
# A method is an estimator, or an estimator with a grid. The grid reaches the plugin's own
# ``delta``. A dict names a composition by its parts, and its list becomes an ablation.

datasets = {name: name for name in ("iris", "wine", "breast_cancer")}
Cs = {"C": [0.1, 1.0]}
methods = {
    "Euclidean": "euclidean (standardised)",
    "pseudo-Huber": (MetricLearner(loss="pseudo_huber_hinge"), Cs | {"loss__delta": [0.3, 3.0]}),
    "built in": {"loss": ["hinge", "squared_hinge"], "grid": Cs},
}

# %%
# Run it
# ------
# Each fold is saved in the folder as it finishes. Running the study again, or with one more method,
# fits only what is new.

folder = tempfile.TemporaryDirectory()
result = Study(datasets, methods, cv=3, k=3, folder=folder.name).run()
print(result.to_markdown())
print(result.folds.query("method == 'pseudo-Huber'")[["dataset", "error", "gap", "chosen"]])

# %%
# See what it shows
# -----------------
# Three data sets can show nothing, and the study says so. The diagram joins all the methods.

print(*result.summary, sep="\n")
result.plot_ranks()

# %%
# Put it in the paper
# -------------------
# ``write`` saves this table, the diagram as a PDF, and a page with everything. With the plugin
# installed, ``kcml study`` does the same from :doc:`one file </reference/studies>`.

print(result.to_latex())
result.write(folder.name)

folder.cleanup()
unregister(kcml_pseudo_huber)
