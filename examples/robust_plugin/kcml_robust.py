"""A KCML plugin: a reducer that is averse to risk, and a set for M."""

import numpy as np

from kcml_framework.extend import FeasibleSet, Matrix, Reducer, Vector, hookimpl


class Semideviation(Reducer):
    """The mean loss, plus ``aversion`` times the root mean square of the losses' excess over it."""

    def __init__(self, aversion: float = 0.5) -> None:
        self.aversion = aversion

    def validate(self) -> None:
        if not 0 <= self.aversion <= 1:
            raise ValueError(f"aversion must be from 0 to 1, got {self.aversion!r}.")

    def value(self, losses: Vector, weights: Vector) -> float:
        shares = weights / weights.sum()
        excess = np.maximum(losses - shares @ losses, 0.0)
        return float(shares @ losses + self.aversion * np.sqrt(shares @ excess**2))

    def gradient(self, losses: Vector, weights: Vector) -> Vector:
        shares = weights / weights.sum()
        excess = np.maximum(losses - shares @ losses, 0.0)
        slopes = excess / (np.sqrt(shares @ excess**2) or 1.0)
        return shares * (1 + self.aversion * (slopes - shares @ slopes))


class MaxNormBall(FeasibleSet):
    """The matrices with no diagonal entry above 1, so that no single feature is stretched."""

    def project(self, M: Matrix) -> Matrix:
        return M - np.diag(np.maximum(np.diag(M) - 1, 0.0))

    def dual_bound(self, H: Matrix, psd: str) -> tuple[float, float]:
        # Split H into a diagonal part and the rest. A PSD M of the set has a trace of at most d.
        diagonal = np.maximum(np.diag(H), 0.0)
        rest = np.linalg.eigvalsh(H - np.diag(diagonal))[-1]
        return 1.0, float(diagonal.sum() + len(H) * max(rest, 0.0))


@hookimpl
def kcml_reducers() -> dict[str, type]:
    return {"semideviation": Semideviation}


@hookimpl
def kcml_regularizers() -> dict[str, type]:
    return {"max_norm_ball": MaxNormBall}
