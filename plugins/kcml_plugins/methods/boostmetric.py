"""BoostMetric (Shen, Kim, Wang and van den Hengel)."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from kcml_framework.extend import (
    Binding,
    Matrix,
    Recipe,
    Regularizer,
    Space,
    parameters,
)
from kcml_framework.model.space import FullSpace
from kcml_framework.support.arrays import varying_columns
from kcml_framework.support.checks import NonNegative, OptionalPositive
from kcml_plugins.losses import Linear
from kcml_plugins.methods._bases import NearestMethod
from kcml_plugins.miners import NearestTriplets
from kcml_plugins.reducers import LogSumExp
from kcml_plugins.regularizers import Trace, TraceBall


@parameters
class BoostMetric(NearestMethod):
    """Minimise ``C log Σ exp(-score) + trace_weight * trace(M)`` over triplets, as boosting does.

    As published, that has no minimum wherever some M puts every triplet in order, which is usual in
    many dimensions. So the trace is also bounded. The optimum is found at once, and not by adding
    one direction after another.

    Parameters
    ----------
    trace_weight : float
        The published v. Larger gives a lower rank.
    max_trace : float, optional
        The largest trace of M, as a multiple of the identity's. None leaves it unbounded.
    C : float
        The weight of the loss against ``trace_weight``. No effect while that is as small as its
        default.

    References
    ----------
    Shen, Kim, Wang and van den Hengel, "Positive Semidefinite Metric Learning with Boosting", 2009.
    """

    n_similar: int = 3
    n_dissimilar: int = 3
    _: KW_ONLY
    trace_weight: NonNegative = 1e-7
    max_trace: OptionalPositive = 3.0

    def recipe(self) -> Recipe:
        regularizer = Trace(self.trace_weight)
        if self.max_trace is not None:
            regularizer += _TraceForEachFeature(self.max_trace)
        miner = NearestTriplets(self.n_similar, self.n_dissimilar)
        return Recipe(regularizer, Linear(), miner, margin=0.0, reducer=LogSumExp())

    def C_values(self) -> Sequence[float]:
        return ()

    def _always_in_span(self) -> bool:
        return True

    def outside_span(self) -> tuple[float, float]:
        return 0.0, 0.0


class _TraceForEachFeature(TraceBall):
    """The ball whose radius is ``radius`` times the number of directions in which the rows vary."""

    def bind(self, data: Binding) -> Regularizer:
        return self._ball(FullSpace, data.X)

    def restricted(self, space: Space, data: Binding) -> Regularizer | None:
        return self._ball(type(space), data.X).restricted(space, data)

    def _ball(self, space: type[Space], X: Matrix) -> TraceBall:
        basis = space.span_basis(X)
        varying = int(varying_columns(X).sum()) if basis is None else len(basis)
        return TraceBall(self.radius * max(varying, 1))
