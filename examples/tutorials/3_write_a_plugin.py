"""
Write and publish a plugin
==========================

A plugin is a package that names its parts to KCML. Once it is installed, they work wherever a
built-in name does, the command line included. This one adds a loss and a method. Start from an
empty folder, and make three files; they are in ``examples/plugin`` too.

.. code-block:: text

    kcml_pseudo_huber.py
    pyproject.toml
    tests/test_pseudo_huber.py

The parts
---------
``kcml_pseudo_huber.py`` holds the loss, the method and a hook for each.

.. literalinclude:: /../examples/plugin/kcml_pseudo_huber.py

``__init__`` only stores its arguments, as in scikit-learn, and ``validate`` checks them.
``conjugate`` is optional: it lets each fit prove its gap. A method is a recipe with no optimisation
code; ``@parameters`` gives it ``delta`` beside ``C``, ``tol`` and the rest. The other three hooks
are ``kcml_regularizers``, ``kcml_miners`` and ``kcml_solvers``.

The package
-----------
In ``pyproject.toml``, an entry point in the group ``kcml`` names the module with the hooks.

.. literalinclude:: /../examples/plugin/pyproject.toml
   :language: toml

The tests
---------
:func:`~kcml_framework.testing.check_loss` tries every method that the loss gives against its
``value``. There is a check for each kind of part.

.. literalinclude:: /../examples/plugin/tests/test_pseudo_huber.py

In the environment that has KCML:

.. code-block:: sh

    pip install -e . pytest
    pytest
"""

# %%
# Use it
# ------
# An installed plugin is found with no further step. In a notebook, or as here, where it is not
# installed, :func:`~kcml_framework.register` does what the entry point would.

import sys

sys.path.append("../plugin")
import kcml_pseudo_huber
from sklearn.datasets import load_wine

from kcml_framework import MetricLearner, compare, register, unregister
from kcml_framework.evaluation.plots import plot_convergence

register(kcml_pseudo_huber)

X, y = load_wine(return_X_y=True)
print(compare(["pseudo_huber"], X, y)[["error", "converged", "gap"]])

# %%
# The loss goes with any regularizer.

learner = MetricLearner("trace", "pseudo_huber_hinge").fit(X, y)
print(learner.solution_)
plot_convergence(learner.solution_)

unregister(kcml_pseudo_huber)

# %%
# Publish it
# ----------
# It is an ordinary package: share the repository, or upload a wheel. Its users install KCML first.
#
# .. code-block:: sh
#
#     pip install build twine
#     python -m build
#     twine upload dist/*
#
# Choose names that no other package has: a clash is an error that names both. A plugin that fails
# to import costs its users a warning, and the rest of KCML keeps working.
