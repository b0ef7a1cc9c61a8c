"""The recursive feature machine."""

from dataclasses import KW_ONLY
from functools import partial
from math import ceil
from typing import Annotated

import numpy as np

from kcml_framework.extend import Matrix, parameters
from kcml_framework.support.arrays import evenly_spaced
from kcml_framework.support.checks import Positive, one_of
from kcml_framework.support.laplace import SAMPLE_ROWS, typical_distance
from kcml_framework.support.linalg import eigh
from kcml_plugins.methods._kernel_fit import KernelFit, KernelMethod, Patches, mapped_by

# With many classes, gradients are taken at fewer rows, so that there are about this many in all.
_MOST_GRADIENTS = 20_000
# A smaller ridge may be lost in float32.
_LEAST_RIDGE = 1e-3
# An eigenvalue this far below the largest is float32's rounding, which a root would magnify.
_ROUNDING = 1e-7


@parameters
class RFM(KernelMethod):
    """Weigh each direction by how fast a kernel model of the labels changes along it.

    Each round fits kernel ridge regression under the current metric, to the classes or the target,
    and sets M to a power of the mean outer product of that model's gradients. It is a fixed-point
    iteration and not an optimisation, so it has no gap.

    Parameters
    ----------
    n_rounds : int
        How often M is replaced.
    ridge : float
        What is added to the kernel's diagonal; at least 0.001. Larger suits noisier labels.
    power : float
        The power of the outer product. 1 is the published method, and less keeps more directions.
    structure : {"full", "diagonal"}
        ``"diagonal"`` learns a weight for each feature.

    References
    ----------
    Radhakrishnan, Beaglehole, Pandit and Belkin, "Mechanism for Feature Learning in Neural Networks
    and Backpropagation-Free Machine Learning Models", 2024.
    """

    _: KW_ONLY
    ridge: Positive = 0.1
    power: Positive = 0.5
    structure: Annotated[str, one_of("full", "diagonal")] = "full"

    _steps_name = "fixed point"

    def validate(self) -> None:
        super().validate()
        if self.ridge < _LEAST_RIDGE:
            raise ValueError(
                f"`ridge={self.ridge:g}` is too small. Give at least {_LEAST_RIDGE:g}."
            )

    def outside_span(self) -> tuple[float, float] | None:
        return (0.0, 0.0) if self.structure == "full" else None

    def _reweighed(self, X: Matrix, patches: Patches) -> Matrix:
        diagonal = self.structure == "diagonal"
        L = np.ones(X.shape[1])
        for _ in range(self.n_rounds):
            unit = typical_distance(mapped_by(L, evenly_spaced(X, SAMPLE_ROWS)))
            outer = np.zeros(X.shape[1:] * (1 if diagonal else 2))
            for patch, outputs in patches.of_round(partial(mapped_by, L)):
                asked = slice(None, None, ceil(outputs.size / _MOST_GRADIENTS))
                fit = KernelFit.of((rows := mapped_by(L, patch)) / unit, outputs, self.ridge)
                pulled = mapped_by(L.T, rows).astype(np.float32)
                slopes = fit.slopes[asked]
                for weights in fit.coefficients.T[:, :, None]:
                    G = slopes @ (weights * pulled) - (slopes @ weights) * pulled[asked]
                    outer += np.einsum("ij,ij->j", G, G) if diagonal else G.T @ G
            if not outer.any():
                break
            sizes, vectors = (outer, None) if diagonal else eigh(outer)
            roots = np.where(sizes > _ROUNDING * sizes.max(), sizes / sizes.max(), 0.0) ** (
                self.power / 2
            )
            L = roots if vectors is None else (vectors * roots).T
        return L
