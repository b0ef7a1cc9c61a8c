"""
A new loss on cosines, against the rest
=======================================

This writes circle loss (Sun and others, 2020) as a plugin, checks it, and tests it against the
built-in methods in a table for a paper.

The loss
--------
A row's cosine s with a classmate should be 1, and with any other row 0 or less. With a scale γ and
a margin m, each candidate has the exponent ``γ (miss² - m²)``, where the miss is how far s is from
that. The loss is ``log(1 + P N)``, where P sums the exponentials of the classmates, and N those of
the others. The paper holds one factor of each square fixed in its gradient; this is the exact one.

A list loss that sets ``takes_cosines`` is given a row of cosines for each anchor. Each target says
how many rows its candidate stands for, and is above zero for a classmate. So the same code serves
whole lists and sampled ones.
"""

import numpy as np
from scipy.special import expit, logsumexp

from kcml_framework import MetricLearner, Study, register, unregister
from kcml_framework.extend import ListLoss, hookimpl, parameters
from kcml_framework.testing import check_loss


@parameters
class Circle(ListLoss):
    """Penalise the squared misses of the farthest classmates and the nearest other rows."""

    scale: float = 16.0
    margin: float = 0.25
    takes_cosines = True

    def evaluate(self, cosines, counts):
        mates = counts > 0
        misses = np.where(mates, cosines - 1, np.maximum(cosines, 0))
        exponents = self.scale * (misses**2 - self.margin**2) + np.log(abs(counts))
        logs = [logsumexp(exponents, 1, side, keepdims=True) for side in (mates, ~mates)]
        shares = np.exp(exponents - np.where(mates, *logs))
        slopes = expit(sum(logs)) * shares * 2 * self.scale * misses
        return np.logaddexp(0, sum(logs))[:, 0], slopes

    def value(self, cosines, counts):
        return self.evaluate(cosines, counts)[0]

    def derivative(self, cosines, counts):
        return self.evaluate(cosines, counts)[1]


# %%
# Check it, and name it
# ---------------------
# The check compares the derivative with finite differences, and a candidate that counts twice with
# two copies of it. :doc:`3_write_a_plugin` shows how to make a package of the hook.

check_loss(Circle())


class Plugin:
    """The hook that names the loss."""

    @hookimpl
    def kcml_losses(self):
        return {"circle": Circle}


register(Plugin)

# %%
# Run a study
# -----------
# These embeddings are generated: the classes differ in the first few columns, and the rest is
# noise. In the cosine space a list loss gets its own miner, and the default regularizer holds the
# map near the identity. Each method's C is tuned inside the training part.


def embeddings(seed):
    """Return 200 rows of 16 columns in 8 classes."""
    random, y = np.random.RandomState(seed), np.arange(200) % 8
    meaning = random.randn(8, 3 + seed)[y] + 0.6 * random.randn(200, 3 + seed)
    return np.hstack([meaning, 1.2 * random.randn(200, 13 - seed)]), y


Cs = {"C": [0.01, 0.1]}
methods = {
    "circle": (MetricLearner(loss="circle", space="cosine", tol=0.01), Cs),
    "SupCon": ("supcon", Cs),
    "multi-similarity": ("multi_similarity", {"C": [0.1, 1.0]}),
    "Euclidean": "euclidean",
}
datasets = {f"set {seed}": embeddings(seed) for seed in range(8)}
result = Study(datasets, methods, cv=2, repeats=2, inner_cv=2, scoring="map_at_r").run()

# %%
# One method against the rest
# ---------------------------
# The question was about circle loss, so only its three comparisons are tested, and not all six.
# Holm's correction then costs less, and fewer data sets can show a difference.

print(result.versus("circle"))

# %%
# The same figures end the table for the paper. ``write(folder, versus="circle")`` puts them on the
# page too.

print(result.to_markdown(versus="circle"))
print(result.to_latex(versus="circle"))

unregister(Plugin)
