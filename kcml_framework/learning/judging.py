"""Judging and scoring tuples of points by a learned distance, for every classifier of tuples."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import roc_auc_score

from kcml_framework.metric.decision import best_threshold
from kcml_framework.support.types import Indices, Mask, Matrix, Vector
from kcml_framework.support.validation import check_pair_labels, check_weights, plain_labels


class _Judge:
    """What the estimator supplies: the checked points of tuples so wide, and their distances."""

    _tuples: Callable[[ArrayLike, int], Matrix]
    pair_distance: Callable[[ArrayLike], Vector]


class PairJudge(_Judge):
    """Scores pairs and calibrates a threshold, by an estimator's ``decision_function``."""

    decision_function: Callable[[ArrayLike], Vector]
    set_threshold: Callable[[float], Self]
    _tuple_size = 2

    def score(
        self, pairs: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the area under the ROC curve, which does not depend on the threshold.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair. With a ``preprocessor`` they may be identifiers, in shape
            (n_pairs, 2).
        y : array-like of shape (n_pairs,)
            +1, 1 or True for a similar pair, and -1, 0 or False for a dissimilar one.
        sample_weight : array-like of shape (n_pairs,), default=None
            A weight of 2 counts a pair twice. None weighs all alike.

        Returns
        -------
        float
            1 is perfect, and 0.5 is chance.
        """
        points, similar, weights = self._labelled(pairs, y, sample_weight)
        return float(roc_auc_score(similar, self.decision_function(points), sample_weight=weights))

    def calibrate_threshold(
        self,
        pairs_valid: ArrayLike,
        y_valid: ArrayLike,
        strategy: str = "accuracy",
        min_rate: float | None = None,
        beta: float = 1.0,
        max_rate: float | None = None,
        sample_weight: ArrayLike | None = None,
        prevalence: float | None = None,
    ) -> Self:
        """Set the threshold on these pairs, which are best held out from training.

        Parameters
        ----------
        pairs_valid : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair. With a ``preprocessor`` they may be identifiers, in shape
            (n_pairs, 2).
        y_valid : array-like of shape (n_pairs,)
            +1, 1 or True for a similar pair, and -1, 0 or False for a dissimilar one.
        strategy : str, default="accuracy"
            What to maximise: ``"accuracy"``, ``"f_beta"``, ``"max_tpr"`` or ``"max_tnr"``. Or
            ``"false_accept_rate"``, which accepts as many similar pairs as ``max_rate`` allows. Or
            ``"precision"``, which accepts as many as keep the precision among all pairs at
            ``min_rate``.
        min_rate : float, default=None
            For ``"max_tpr"``, the least true negative rate. For ``"max_tnr"``, the least true
            positive rate. For ``"precision"``, the least precision.
        beta : float, default=1.0
            For ``"f_beta"``, the weight of recall against precision.
        max_rate : float, default=None
            For ``"false_accept_rate"``, the largest share of dissimilar pairs to accept.
        sample_weight : array-like of shape (n_pairs,), default=None
            A weight of 2 counts a pair twice. None weighs all alike.
        prevalence : float, default=None
            For ``"precision"``, the share of all pairs that are true matches. These pairs may hold
            any share of them, but their dissimilar ones must be typical of all.

        Returns
        -------
        self
            The estimator, with a new ``threshold_``.
        """
        points, similar, weights = self._labelled(pairs_valid, y_valid, sample_weight)
        statistics = -self.decision_function(points)
        return self.set_threshold(
            best_threshold(
                statistics, similar, weights, strategy, min_rate, beta, max_rate, prevalence
            )
        )

    def _labelled(
        self, pairs: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Matrix, Mask, Vector]:
        points = self._tuples(pairs, 2)
        labels = plain_labels(y)
        if labels.dtype.kind in "iuf" and np.isin(labels, (0, 1)).all():
            labels = labels == 1
        similar = check_pair_labels(labels, len(points))
        weights = check_weights(sample_weight, len(points))
        kept = slice(None) if weights.all() else weights > 0
        return points[kept], similar[kept], weights[kept]


class TripletJudge(_Judge):
    """Judges the order of triplets by an estimator's ``pair_distance``."""

    _tuple_size = 3

    def decision_function(self, triplets: ArrayLike) -> Vector:
        """Return the anchor's distance to the third point less its distance to the second.

        Parameters
        ----------
        triplets : array-like of shape (n_triplets, 3, n_features)
            Each holds an anchor, a point that should be near it, and one that should be farther.

        Returns
        -------
        ndarray of shape (n_triplets,)
            Above zero where the triplet is in the right order.
        """
        points = self._tuples(triplets, 3)
        return self.pair_distance(points[:, ::2]) - self.pair_distance(points[:, :2])

    def predict(self, triplets: ArrayLike) -> Indices:
        """Return +1 where the anchor is closer to the second point than the third, else -1.

        Parameters
        ----------
        triplets : array-like of shape (n_triplets, 3, n_features)
            Each holds an anchor, a point that should be near it, and one that should be farther.

        Returns
        -------
        ndarray of shape (n_triplets,)
            +1 or -1 for each triplet.
        """
        return np.where(self.decision_function(triplets) > 0, 1, -1)

    def score(self, triplets: ArrayLike, y: None = None) -> float:
        """Return the share of triplets that are in the right order.

        Parameters
        ----------
        triplets : array-like of shape (n_triplets, 3, n_features)
            Each holds an anchor, a point that should be near it, and one that should be farther.
        y : None, default=None
            Not used: the order within each triplet is its label.

        Returns
        -------
        float
            1 is perfect, and 0.5 is chance.
        """
        refuse_labels(y)
        return float(np.mean(self.predict(triplets) == 1))


class QuadrupletJudge(_Judge):
    """Judges the order of quadruplets by an estimator's ``pair_distance``."""

    _tuple_size = 4

    def decision_function(self, quadruplets: ArrayLike) -> Vector:
        """Return the second pair's distance less the first's.

        Parameters
        ----------
        quadruplets : array-like of shape (n_quadruplets, 4, n_features)
            Each holds the pair that should be closer, and then the other pair.

        Returns
        -------
        ndarray of shape (n_quadruplets,)
            Above zero where the quadruplet is in the right order.
        """
        points = self._tuples(quadruplets, 4)
        return self.pair_distance(points[:, 2:]) - self.pair_distance(points[:, :2])

    def predict(self, quadruplets: ArrayLike) -> Indices:
        """Return +1 where the first pair is the closer, else -1.

        Parameters
        ----------
        quadruplets : array-like of shape (n_quadruplets, 4, n_features)
            Each holds the pair that should be closer, and then the other pair.

        Returns
        -------
        ndarray of shape (n_quadruplets,)
            +1 or -1 for each quadruplet.
        """
        return np.where(self.decision_function(quadruplets) > 0, 1, -1)

    def score(self, quadruplets: ArrayLike, y: None = None) -> float:
        """Return the share of quadruplets that are in the right order.

        Parameters
        ----------
        quadruplets : array-like of shape (n_quadruplets, 4, n_features)
            Each holds the pair that should be closer, and then the other pair.
        y : None, default=None
            Not used: the order within each quadruplet is its label.

        Returns
        -------
        float
            1 is perfect, and 0.5 is chance.
        """
        refuse_labels(y)
        return float(np.mean(self.predict(quadruplets) == 1))


def refuse_labels(y: Any) -> None:
    """Refuse labels for triplets or quadruplets, unless they say that all are in order."""
    if y is not None and not np.all(np.asarray(y) == 1):
        raise ValueError(
            "Triplets take no labels, and nor do quadruplets: each must be in the order (anchor, "
            "near, far), or have its closer pair first. Reorder the others, and leave y out."
        )
