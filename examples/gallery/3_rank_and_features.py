"""
Low rank and few features
=========================

``trace`` drives eigenvalues of M to zero, and ``l21`` whole rows. Here both meet the 13 wine
measurements and 7 columns of noise.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from kcml_framework import MetricLearner
from kcml_plugins.regularizers import L21, Frobenius, Trace

X, y = load_wine(return_X_y=True)
X = np.column_stack([scale(X), np.random.RandomState(0).randn(len(X), 7)])
weights = [1, 3, 10, 30, 100]


def count_large(sizes):
    """Count the sizes above 1 % of the largest: a solve to a tolerance leaves no exact zeros."""
    return int(np.sum(sizes > 0.01 * sizes.max()))


figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), sharey=True, layout="constrained")
for regularizer in (Frobenius, Trace, L21):
    learners = [MetricLearner(regularizer(weight), "squared_hinge") for weight in weights]
    matrices = [learner.fit(X, y).solution_.M for learner in learners]
    ranks = [count_large(np.linalg.eigvalsh(M)) for M in matrices]
    features = [count_large(np.linalg.norm(M, axis=1)) for M in matrices]
    print(f"{regularizer.__name__:9} rank {ranks}, features {features}")
    left.semilogx(weights, ranks, "o-", label=regularizer.__name__)
    right.semilogx(weights, features, "o-")
left.set(title="Rank", xlabel="weight", yticks=range(0, 21, 5))
right.set(title="Features in use", xlabel="weight")
left.legend()

# %%
# ``trace`` gives a short embedding that still reads nearly every column. With enough weight,
# ``l21`` stops reading columns, which lowers the rank too.
