r"""
From a formula to an installed reducer and set
==============================================

Suppose that a paper wants no triplet to be served much worse than the average, and no feature to be
stretched. It takes the mean upper semideviation of Ogryczak and Ruszczyński (1999) as its ρ, and
bounds the diagonal of M:

.. math::

    \min_{M \succeq 0,\; M_{aa} \le 1} \; \tfrac12 \lVert M \rVert_F^2 + C \Big( \bar\ell
    + c \sqrt{\operatorname{mean} \max(0, \ell_k - \bar\ell)^2} \Big),

where :math:`\ell_k` is the hinge loss of triplet k. The regularizer and the loss are built in. The
bracket is a *reducer*, and the bound a *set*.

Write the two parts
-------------------
.. literalinclude:: /../examples/robust_plugin/kcml_robust.py

A reducer gives its value and its gradient, with weights. That is enough for a proven gap; only one
with kinks, such as a maximum, needs a ``prox`` too. A set gives its projection, and need not
mind that M is also PSD. Its ``dual_bound`` is at least the largest
:math:`\langle H, M \rangle` over the set, and is exact for a diagonal H, which is what the proof
gives it.

Check them
----------
The checks try each method against ``value``. They would catch a wrong gradient, a weight that was
forgotten, or an ``aversion`` at which a larger loss could lower the objective.
"""

import sys

sys.path.append("../robust_plugin")
import kcml_robust
from sklearn.datasets import load_wine

from kcml_framework import MetricLearner, compare, register, unregister
from kcml_framework.testing import check_reducer, check_regularizer
from kcml_plugins.regularizers import Frobenius

check_reducer(kcml_robust.Semideviation())
check_regularizer(kcml_robust.MaxNormBall())

# %%
# Solve it
# --------
# This reducer is as large as one loss, and not as their sum, so C is larger than usual.

register(kcml_robust)
X, y = load_wine(return_X_y=True)
robust = MetricLearner(Frobenius() + kcml_robust.MaxNormBall(), reducer="semideviation", C=300)
solution = robust.fit(X, y).solution_
print(solution, "has the largest diagonal entry", solution.M.diagonal().max().round(6))

# %%
# A proven optimum need not be a better metric. Only held-out rows can say.

print(compare({"robust": robust, "plain": MetricLearner()}, X, y)[["error", "error_std"]])
unregister(kcml_robust)

# %%
# Install it
# ----------
# An entry point names the module, as in :doc:`3_write_a_plugin`.
#
# .. literalinclude:: /../examples/robust_plugin/pyproject.toml
#    :language: toml
#
# .. code-block:: sh
#
#     pip install examples/robust_plugin
#     kcml plugins
#     kcml fit wine.csv --label cultivar -o model.npz -C 300 \
#         --regularizer frobenius --loss hinge --reducer semideviation
