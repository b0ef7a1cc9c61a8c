"""The base of every scikit-learn estimator whose fit gives a :class:`Metric`."""

import copy
import functools
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from kcml_framework.metric.metric import Metric, map_rows
from kcml_framework.migrations import UpgradedEstimator
from kcml_framework.registry import name_of
from kcml_framework.support.array_api import from_tensor, stays
from kcml_framework.support.objects import as_json
from kcml_framework.support.types import Matrix, Vector
from kcml_framework.support.validation import check_rows

#: What only the author of an estimator calls or overrides. ``dir`` of an instance leaves it out.
AUTHOR_HOOKS = frozenset({
    "C_values", "candidates", "completes_pairs", "decision_rule", "factor", "first_guess",
    "fixed_parameters", "make_metric", "make_miner", "make_problem", "optimise", "outside_span",
    "space_of", "takes", "validate",
})  # fmt: skip

RELEASE = version("kcml")


class MetricTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, UpgradedEstimator, BaseEstimator
):
    """A transformer whose ``fit`` ends by calling :meth:`set_metric`.

    Attributes
    ----------
    metric_ : Metric
        The learned metric, which can be saved and used on its own.
    components_ : array of shape (n_components, n_features)
        The whole linear map L: ``transform(X)`` is ``X @ L.T``, before any normalising. In the
        scaled space its rows are orthogonal, longest first, and the largest entry of each is
        positive. For a diagonal M, or a prior on wide data, it is M's square root in the scaled
        space instead, formed on request.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : array of shape (n_features,)
        Their names, if X had any.
    """

    metric_: Metric
    # Fitted steps that rows go through before ``metric_``, in an estimator that ends a pipeline.
    _steps = cast(Any, None)
    _needs_y = True

    @property
    def components_(self) -> Matrix:
        return self._fitted_metric().linear_map()

    def transform(self, X: ArrayLike, normalize: bool | None = None) -> Matrix:
        """Map rows to where Euclidean distance is the learned distance.

        Parameters
        ----------
        X : array-like, sparse matrix or tensor of shape (n_samples, n_features)
            The rows. float32 stays float32. A tensor on a GPU, or on the estimator's ``device``,
            gives a tensor.
        normalize : bool, default=None
            Whether to centre the output and scale it to unit length. None takes the estimator's own
            ``normalize``.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The mapped rows.
        """
        if self._fitted_metric().side != "both":
            raise ValueError(
                "This maps queries and leaves documents as they are, so say which the rows are: "
                "use transform_queries or transform_documents."
            )
        device = self._torch_device()
        rows = X if stays(X, device) and self._steps is None else self._check_rows(X, reset=False)
        mapped = map_rows(self._as_set(), rows, "rows", normalize, device)
        asked = getattr(self, "_sklearn_output_config", {}).get("transform")
        # A DataFrame is on the host.
        wrapped = (asked or get_config()["transform_output"]) != "default"
        return from_tensor(mapped) if wrapped else mapped

    def transform_queries(self, queries: ArrayLike) -> Matrix:
        """Map queries for a search.

        Parameters
        ----------
        queries : array-like of shape (n_queries, n_features)
            The queries' embeddings. They may be float16 or memory-mapped.

        Returns
        -------
        ndarray of shape (n_queries, n_components)
            The mapped queries.
        """
        return map_rows(
            self._as_set(), self._features(queries), "queries", None, self._torch_device()
        )

    def transform_documents(self, documents: ArrayLike) -> Matrix:
        """Map documents for an index, or return them as they are if only queries are mapped.

        Parameters
        ----------
        documents : array-like of shape (n_documents, n_features)
            The documents' embeddings. They may be float16 or memory-mapped.

        Returns
        -------
        ndarray of shape (n_documents, n_components)
            The rows to index.
        """
        return map_rows(
            self._as_set(), self._features(documents), "documents", None, self._torch_device()
        )

    def get_mahalanobis_matrix(self) -> Matrix:
        """Return M in the user's units.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            The Mahalanobis matrix.
        """
        return self._fitted_metric().get_mahalanobis_matrix()

    def pair_distance(self, pairs: ArrayLike) -> Vector:
        """Return the distance between the points of each pair, as ``transform`` maps them.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The distances, not squared.
        """
        return self._as_set().pair_distance(self._pair_features(pairs))

    def pair_score(self, pairs: ArrayLike) -> Vector:
        """Return minus the distance, so that higher means more similar.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair.

        Returns
        -------
        ndarray of shape (n_pairs,)
            Minus the distances.
        """
        return -self.pair_distance(pairs)

    def get_metric(self) -> Callable[..., float]:
        """Return ``distance(u, v, squared=False)``, which a later fit does not change.

        Returns
        -------
        callable
            It takes two points of shape (n_features,), and can be the ``metric`` of a scikit-learn
            estimator.
        """
        metric = self._as_set()
        steps = self._steps
        return metric.distance if steps is None else functools.partial(_distance, metric, steps)

    def _method_name(self) -> str:
        """Return the name under which results and model files record this method."""
        return name_of("method", self)

    def _check_rows(self, X: ArrayLike, reset: bool = True) -> Matrix:
        """Return X as a dense, finite array; record its columns, or compare them with the fit's."""
        if reset and self.__sklearn_is_fitted__():
            # A fit that fails must not leave the old metric under the new columns' names.
            del self.metric_
        if not reset and self._steps is not None:
            return check_rows(self._features(X))
        rows = check_rows(X)
        validate_data(
            self, X if hasattr(X, "columns") else rows, reset=reset, skip_check_array=True
        )
        return rows

    def _set_metric(self, metric: Metric, **facts: Any) -> None:
        """Keep the metric, with the feature names and a record of how it was made."""
        names = getattr(self, "feature_names_in_", None)
        record = {
            "kcml": RELEASE,
            "method": self._method_name(),
            "parameters": self.get_params(deep=False),
            **facts,
        }
        self.n_features_in_ = metric.n_features
        self.metric_ = replace(
            metric,
            feature_names=None if names is None else tuple(names),
            normalize=self._normalizes(metric),
            provenance=as_json(record),
        )

    def _normalizes(self, metric: Metric) -> bool:
        """Say whether this estimator scales the metric's output to unit length."""
        return bool(getattr(self, "normalize", metric.normalize))

    def _features(self, X: Any) -> Any:
        return X if self._steps is None else self._steps.transform(copy.deepcopy(X))

    def _pair_features(self, pairs: Any) -> Any:
        if self._steps is None:
            return pairs
        return np.stack([check_rows(self._features(each)) for each in np.swapaxes(pairs, 0, 1)], 1)

    def _torch_device(self) -> Any:
        """Return the name of the device that the estimator was given, if any."""
        device = getattr(self, "device", None)
        return getattr(device, "device", device)

    def _as_set(self) -> Metric:
        """Return the metric under ``normalize`` as it is now, which may be set after the fit."""
        metric = self._fitted_metric()
        normalize = self._normalizes(metric)
        return metric if normalize == metric.normalize else replace(metric, normalize=normalize)

    @property
    def _n_features_out(self) -> int:
        return self._fitted_metric().n_outputs

    def _fitted_metric(self) -> Metric:
        """Return ``metric_``, or raise scikit-learn's ``NotFittedError``."""
        if "metric_" not in vars(self):
            check_is_fitted(self)
        return self.metric_

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name not in AUTHOR_HOOKS]

    def __sklearn_is_fitted__(self) -> bool:
        return "metric_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._needs_y
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def metric_of(fitted: Any) -> Metric:
    """Return a fitted estimator's metric, if that is all that it does to the rows."""
    if not isinstance(getattr(fitted, "metric_", None), Metric) or getattr(fitted, "_steps", None):
        raise ValueError(
            f"{fitted!r} gives no metric_ of the rows themselves. Choose another method or, of a "
            "pipeline, apply the first steps to the rows yourself."
        )
    return fitted.metric_


def _distance(metric: Metric, steps: Any, first: Any, second: Any, squared: bool = False) -> float:
    first, second = check_rows(steps.transform(np.array([first, second])))
    return metric.distance(first, second, squared)
