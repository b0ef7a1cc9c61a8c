"""The paper's bridge: any kernel classifier on doublets or triplets is a metric learner."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from kcml_framework.extend import (
    Constraints,
    Doublets,
    Learner,
    Matrix,
    Miner,
    Solution,
    Task,
    Vector,
    parameters,
    require_memory,
)
from kcml_framework.model.kernels import signed_kernel
from kcml_framework.model.operator import ConstraintOperator
from kcml_framework.registry import resolve
from kcml_framework.support.arrays import blocks, evenly_spaced
from kcml_framework.support.objects import estimators_in

_PROBE_ROWS = 512
# LibSVM's own limit. scikit-learn lifts it, and on unscaled rows may then never return.
_MOST_STEPS = 10**7


@parameters
class KernelClassifierMetric(Learner):
    """Fit a scikit-learn classifier on the doublet or triplet kernel, and read M off its weights.

    A decision function ``Σ c_k K(k, ·) + b`` is the score under ``M = Σ c_k z_k z_kᵀ``. The kernel
    matrix has a row and a column for each constraint, so this is for small problems.

    Parameters
    ----------
    classifier : estimator, optional
        By default an ``SVC`` of at most ten million steps, which gives doublet-SVM. If it has a
        ``kernel`` parameter, as ``SVC``, ``NuSVC`` and ``KernelRidge`` do, that is set to
        ``"precomputed"``. A linear model, such as ``LogisticRegression``, gets the kernel's columns
        as its features.
    miner : str or Miner
        Triplets are given with their mirror images, each at half its weight.
    random_state : int, RandomState or None
        Seeds a random miner, and a classifier that has no seed. No effect with the default ones.
    tol : float
        No effect: set it on the ``classifier``.
    max_iter : int
        No effect: set it on the ``classifier``. The fit has not converged if that, or any estimator
        inside it, used all of its own ``max_iter``.

    Attributes
    ----------
    classifier_ : estimator
        The fitted classifier.
    solution_ : Solution
        ``dual`` holds the c of each constraint, times its sign for a doublet. The classifier's own
        objective is not known, so ``objective`` is NaN and there is no gap.

    References
    ----------
    Wang, Zuo, Zhang, Meng and Zhang, "A Kernel Classification Framework for Metric Learning", 2015.
    """

    classifier: Any = None
    miner: str | Miner = "nearest_doublets"
    _: KW_ONLY
    clean: bool | str = "auto"

    def make_miner(self) -> Miner:
        return resolve("miner", self.miner)

    def outside_span(self) -> tuple[float, float]:
        return 0.0, 0.0

    def optimise(self, task: Task, start: Solution | None) -> Solution:
        constraints = task.constraints
        bounded = getattr(constraints, "bounds", None) is not None
        if bounded or not isinstance(constraints, Constraints):
            raise ValueError(
                "A kernel classifier needs listed triplets, or doublets without bounds. Use "
                '`miner="nearest_doublets"` or "nearest_triplets".'
            )
        operator = ConstraintOperator(task.X, constraints, backend=task.backend)
        count = len(constraints)
        mirrored = not isinstance(constraints, Doublets)
        require_memory(
            24 * (count * (1 + mirrored)) ** 2,
            f"The kernel matrix of {count:,} constraints",
            "Use fewer rows, or DoubletSVM or TripletSVM, which need no kernel matrix.",
        )
        labels = np.ones(count) if mirrored else operator.signs
        differences = operator.differences()[operator.terms]
        signs = operator.coefficients * labels[:, None]
        K = signed_kernel(differences, signs, differences, signs)
        weights = constraints.weights
        if mirrored:
            K = np.kron([[1, -1], [-1, 1]], K)
            weights = np.tile(weights / 2, 2)
        self.classifier_ = self._fit_classifier(K, np.append(labels, -labels)[: len(K)], weights)
        coefficients, bias = _expansion(self.classifier_, K)
        dual = coefficients[:count] - coefficients[count:] if mirrored else coefficients * labels
        counts = [
            (int(np.max(each.n_iter_)), getattr(each, "max_iter", None) or 0)
            for each in estimators_in(self.classifier_)
            if getattr(each, "n_iter_", None) is not None
        ]
        return Solution(
            M=operator.adjoint(dual),
            bias=0.0 if mirrored else bias,
            dual=dual,
            objective=np.nan,
            gap=None,
            converged=not any(0 < limit <= used for used, limit in counts),
            solver=type(self.classifier_).__name__,
            n_iter=max([1, *(used for used, _ in counts)]),
        )

    def _fit_classifier(self, K: Matrix, labels: Vector, weights: Vector) -> Any:
        from sklearn.svm import SVC

        classifier = (
            SVC(max_iter=_MOST_STEPS) if self.classifier is None else clone(self.classifier)
        )
        for name, value in classifier.get_params().items():
            if name.split("__")[-1] == "kernel":
                classifier.set_params(**{name: "precomputed"})
            elif name.split("__")[-1] == "random_state" and value is None:
                classifier.set_params(**{name: self.random_state})
        if has_fit_parameter(classifier, "sample_weight"):
            return classifier.fit(K, labels, sample_weight=weights)
        if np.ptp(weights) > 0:
            raise ValueError(f"{classifier!r} takes no sample_weight. Leave the weights out.")
        return classifier.fit(K, labels)


def _expansion(classifier: Any, K: Matrix) -> tuple[Vector, float]:
    """Return c and b, from the decision function's values at zero and at each unit vector."""
    decide = getattr(classifier, "decision_function", classifier.predict)
    bias = float(np.ravel(decide(np.zeros((1, len(K)))))[0])
    units = (np.eye(b.stop - b.start, len(K), b.start) for b in blocks(len(K), _PROBE_ROWS))
    coefficients = np.concatenate([np.ravel(decide(unit)) for unit in units]) - bias
    probes = evenly_spaced(K, _PROBE_ROWS)
    errors = np.abs(np.ravel(decide(probes)) - probes @ coefficients - bias)
    if (errors > 1e-6 * (np.abs(probes) @ (np.abs(coefficients) + abs(bias)) + abs(bias))).any():
        raise ValueError(
            f"The decision function of {classifier!r} is not linear in the kernel, so no metric "
            "corresponds to it. Use SVC, NuSVC, KernelRidge or a linear model."
        )
    return coefficients, bias
