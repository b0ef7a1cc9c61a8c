"""
Write and publish a plugin
==========================

A plugin is a package that names its parts to KCML. Once it is installed, they work wherever a
built-in name does, the command line included. This one adds two losses and a method. Start
from an empty folder, and make three files; they are in ``examples/plugin`` too.

.. code-block:: text

    kcml_pseudo_huber.py
    pyproject.toml
    tests/test_pseudo_huber.py

The parts
---------
``kcml_pseudo_huber.py`` holds the parts, and a hook for each kind. All that a plugin is written
with is in ``kcml_framework.extend``.

.. literalinclude:: /../examples/plugin/kcml_pseudo_huber.py

``__init__`` only stores its arguments, as in scikit-learn, and ``validate`` checks them.
``conjugate`` is optional: without it, the proof of the gap finds it by bisection. A method is a
recipe with no optimisation code; ``@parameters`` gives it ``delta`` beside ``C``, ``tol`` and the
rest. The other hooks are ``kcml_regularizers``, ``kcml_reducers``, ``kcml_miners``,
``kcml_spaces``, ``kcml_solvers`` and ``kcml_presets``.

``NPair`` is a list loss: it sees all the candidates of an anchor at once. Its scores and targets
have a row for each list, and it gives one value for each list and one derivative for each score.
Its lists hold every other row, so their size grows with the square of the rows. A loss such as the
softmax, to which ``log(count)`` added to a score is the same as that many copies of the candidate,
sets ``can_be_sampled = True`` and gets short lists. That is not so for this one's mean.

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

# %%
# So does the list loss, with a miner that makes lists.

print(MetricLearner("frobenius", "n_pair", "class_lists").fit(X, y).solution_)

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
