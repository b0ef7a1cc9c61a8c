"""A constraint set as a linear operator: ``scores = G @ distances(pairs) + h * bias``."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from kcml_framework.compute.all_pairs import AllPairsGeometry
from kcml_framework.compute.backends import Backend
from kcml_framework.compute.choice import backend_for
from kcml_framework.compute.device import OnDevice
from kcml_framework.compute.geometry import Geometry
from kcml_framework.compute.native_geometry import inner_products
from kcml_framework.model.constraints import Constraints
from kcml_framework.model.moving import Send, moved
from kcml_framework.model.space import FullSpace, Space
from kcml_framework.support.array_api import is_portable
from kcml_framework.support.arrays import column_extremes, other_rows, pair_differences
from kcml_framework.support.objects import copied
from kcml_framework.support.types import Indices, Matrix, Vector

# Rows of this size leave their products far inside the range of float32.
_FLOAT32_RANGE = 1e6


class ConstraintOperator:
    """Maps M to the scores ``<A_k, M> + h_k b``, and multipliers back to ``Σ α_k A_k``.

    M is given, and the adjoint returned, as parameters of ``space``: by default, as dense matrices.

    Attributes
    ----------
    pairs : array of shape (P, 2)
        The distinct pairs of rows. Each distance is computed once, however many scores use it.
    terms, coefficients : arrays of shape (N, T)
        The pairs in each score, and their signs. Together they are the sparse matrix ``G``.
    signs, groups : arrays of shape (N,)
        The sign h of the bias in each score, and which of the ``n_biases`` biases it is.
    """

    geometry: Geometry
    signs: Vector
    groups: Indices
    #: Set on the copy that :meth:`placed` gives, if that works on a device.
    send: Send = None

    def __init__(
        self,
        X: Matrix,
        constraints: Constraints,
        space: Space | None = None,
        backend: Backend | None = None,
    ) -> None:
        backend = backend_for(backend)
        self.X = X
        self.space = space or FullSpace(X.shape[1])
        self.on_device = not backend.on_host
        self._lay_out(constraints, backend)

    def _lay_out(self, constraints: Constraints, backend: Backend) -> None:
        X = self.X
        ends, coefficients = constraints.terms()
        both = np.asarray(ends, np.int64).reshape(-1, 2).T
        keys, terms = np.unique(np.minimum(*both) * len(X) + np.maximum(*both), return_inverse=True)
        self.pairs = np.column_stack(np.divmod(keys, len(X)))
        self.terms = terms.reshape(ends.shape[:2])
        self.coefficients = np.array(coefficients, np.float64, order="C")
        self.G = sparse.csr_array(
            (self.coefficients.ravel(), terms, np.arange(0, terms.size + 1, ends.shape[1])),
            shape=(len(ends), len(self.pairs)),
        )
        self._G_transposed = self.G.T
        # A pair is a list of one candidate.
        self.geometry = self._own_geometry(self.pairs, backend) or backend.pair_geometry(
            X, self.pairs
        )
        self.n_scores, self.n_pairs = self.G.shape
        bias = constraints.bias_terms()
        self.signs, self.groups = bias or (np.zeros(len(ends)), np.zeros(len(ends), np.int64))
        self.n_biases = int(self.groups.max(initial=0)) + 1 if bias else 0
        if self.n_biases > 1:
            self._B = sparse.csr_array((self.signs, (np.arange(len(ends)), self.groups)))
            self._B_transposed = self._B.T

    def _own_geometry(self, lists: Indices, backend: Backend) -> Any:
        """Return the geometry that the space gives, if any. Only that space calls it."""
        device = backend.device if self.on_device else None
        own = device and self.space.device_geometry(self.X, lists, device)
        return own or self.space.list_geometry(self.X, lists)

    def placed(self) -> "ConstraintOperator":
        """Return the operator for a solver's steps: on the device's own arrays, if it can be."""
        if not (
            isinstance(self.geometry, OnDevice)
            and is_portable(self.space, "distances", "pull_back")
        ):
            return self
        send = self.geometry.send
        names = ("space", "G", "_G_transposed", "_B", "_B_transposed", *["signs"] * self.n_biases)
        sent = {name: moved(own, send) for name, own in vars(self).items() if name in names}
        return copied(self, send=send, **sent)

    def rough(self) -> "ConstraintOperator":
        """Return the operator in float32, for speed; or this one, if that is out of range."""
        if not (
            self.space.quadratic
            and 1 / _FLOAT32_RANGE < abs(column_extremes(self.X)).max() < _FLOAT32_RANGE
        ):
            return self
        X = self.X.astype(np.float32, copy=False)
        return copied(self, X=X, geometry=self.geometry.rough(X))

    def scores(self, M: Matrix, bias: Vector | None = None) -> Vector:
        """Return every constraint's score under M."""
        return self.combine(self.space.distances(self.geometry, M), bias)

    def factor_scores(self, L: Matrix, bias: Vector | None = None) -> Vector:
        """Return every constraint's score under ``M = L.T @ L``."""
        return self.combine(self.geometry.factor_distances(L), bias)

    def combine(self, distances: Vector, bias: Vector | None = None) -> Vector:
        """Return every constraint's score, given the distance of each of ``pairs``."""
        scores = self.G @ distances
        if self.n_biases and bias is not None:
            scores += self.bias_scores(bias)
        return scores

    def adjoint(self, multipliers: Vector, at: Matrix | None = None) -> Matrix:
        """Return ``Σ α_k A_k``, the gradient of ``α @ scores``. At a low rank it needs ``at``."""
        return self.space.pull_back(self.geometry, self._G_transposed @ multipliers, at)

    def bias_scores(self, bias: Vector) -> Vector:
        """Return the part of each score that comes from the bias."""
        return self._B @ bias if self.n_biases > 1 else self.signs * bias.sum()

    def bias_features(self, block: Indices) -> Matrix:
        """Return, for each of these scores, its coefficient on each bias."""
        return (self.groups[block, None] == np.arange(self.n_biases)) * self.signs[block, None]

    def bias_adjoint(self, multipliers: Vector) -> Any:
        """Return ``Σ α_k h_k`` for each bias."""
        if self.n_biases > 1:
            return self._B_transposed @ multipliers
        return (multipliers @ self.signs)[None] if self.n_biases else multipliers[:0]

    def pair_weights(self, amounts: Vector) -> Any:
        """Spread one amount a constraint over its pairs, by the squares of their coefficients."""
        return copied(self._G_transposed, data=self.G.data**2) @ amounts

    @cached_property
    def squared_norms(self) -> Vector:
        """``‖A_k‖²``. It is 0 for a constraint that no M can affect."""
        norms = np.zeros(self.n_scores)
        for both in itertools.combinations_with_replacement(range(len(self.terms.T)), 2):
            ends = self.pairs.take(self.terms[:, np.unique(both)], axis=0)
            products = inner_products(self.X, ends.reshape(-1, 2 * ends.shape[1]))
            norms += ends.shape[1] * self.coefficients[:, both].prod(axis=1) * products**2
        return norms.clip(min=0.0)

    def differences(self, pairs: Indices | slice = slice(None)) -> Matrix:
        """Return ``x_i - x_j`` for the chosen pairs."""
        return pair_differences(self.X, self.pairs[pairs])

    def features(self, block: Indices | slice = slice(None)) -> Matrix:
        """Return a row for each constraint, whose product with M's upper triangle is its score.

        The triangle is in the order of ``numpy.triu_indices``; the bias is left out. In the
        space of weights, the product is with those.
        """
        if len(self.space.shape) == 1:
            return self.diagonal_features(block)
        rows, columns = np.triu_indices(self.X.shape[1])
        terms = self.terms[block]
        Z = self.differences(terms.ravel()).reshape(*terms.shape, self.X.shape[1])
        matrices = (Z * self.coefficients[block, :, None]).swapaxes(1, 2) @ Z
        return matrices[:, rows, columns] * np.where(rows == columns, 1.0, 2.0)

    def diagonal_features(self, block: Indices | slice = slice(None)) -> Matrix:
        """Return the part of :meth:`features` that meets M's diagonal, or the space's weights."""
        terms = self.terms[block]
        squares = self.space.along_axes(self.differences(terms.ravel())) ** 2
        squares = squares.reshape(*terms.shape, squares.shape[1])
        return np.einsum("kt,ktf->kf", self.coefficients[block], squares)


class ListOperator(ConstraintOperator):
    """The operator of lists: a score for each candidate, list after list, and no bias."""

    def _lay_out(self, constraints: Any, backend: Backend) -> None:
        self._lists, indices, n_rows = constraints, constraints.indices, len(self.X)
        self.n_scores = self.n_pairs = constraints.values.size
        self.signs, self.groups = (np.broadcast_to(zero, self.n_scores) for zero in (0.0, 0))
        self.n_biases = 0
        everything = indices.shape == (n_rows, n_rows) and np.array_equal(
            indices, np.column_stack([np.arange(n_rows), other_rows(n_rows)])
        )
        self.geometry = self._own_geometry(indices, backend) or (
            AllPairsGeometry(self.X)
            if everything and not self.on_device
            else backend.pair_geometry(self.X, self.pairs)
        )

    @cached_property
    def pairs(self) -> Indices:  # type: ignore[override]
        return self._lists.pairs().reshape(-1, 2)

    @cached_property
    def terms(self) -> Indices:  # type: ignore[override]
        return np.arange(self.n_scores)[:, None]

    @cached_property
    def coefficients(self) -> Matrix:  # type: ignore[override]
        return np.full((self.n_scores, 1), -1.0)

    def combine(self, distances: Vector, bias: Vector | None = None) -> Vector:
        return -distances

    def adjoint(self, multipliers: Vector, at: Matrix | None = None) -> Matrix:
        return -self.space.pull_back(self.geometry, multipliers, at)

    def pair_weights(self, amounts: Vector) -> Vector:
        return amounts
