"""
cvxpy against the native solvers
================================

One problem, given to four solvers. cvxpy writes each constraint out as a row over
all entries of M; ``dual_cd`` and ``factored`` never do. The times are those of the machine that
built this page.
"""

import time

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from kcml_plugins.methods import FrobMetric

X, y = load_digits(return_X_y=True)
X, y = PCA(10, random_state=0).fit_transform(X[:300]), y[:300]
sizes = [4, 6, 8, 10]

figure, axis = plt.subplots(figsize=(6, 3.5), layout="constrained")
print(f"With {sizes[-1]} features:")
for solver in ("cvxpy", "interior_point", "factored", "dual_cd"):
    learner, seconds = FrobMetric(solver=solver), []
    learner.fit(X[:, :4], y)  # Load the solver's code before timing it.
    for size in sizes:
        started = time.perf_counter()
        solution = learner.fit(X[:, :size], y).solution_
        seconds.append(time.perf_counter() - started)
    print(
        f"{solver:15} objective {solution.objective:.3f}, gap {solution.gap:.0e}, "
        f"{seconds[-1]:.3f} s"
    )
    axis.semilogy(sizes, seconds, "o-", label=solver)
axis.set(xlabel="features", ylabel="seconds to fit", xticks=sizes)
axis.legend()

# %%
# The objectives agree to within the proven gaps. The native solvers stop at ``tol``, while cvxpy
# goes on to its own, tighter tolerance, so it does more than was asked. Use it to check a new
# formulation on a small problem.
