"""Finding the rows whose labels are probably wrong.

A miner that takes each row's nearest rows of other classes seeks out exactly the mislabelled ones,
and a few per cent of them can ruin a fit. But honest classes overlap too. The two differ in where
the dissent lies: overlap is at the borders, while wrong labels also turn up where all the other
rows agree. So the evidence is the rate of dissent in the purest neighbourhoods.
"""

import numpy as np
from scipy.special import betaincinv

from kcml_framework.compute.backends import Backend
from kcml_framework.supervision.base import rated_rows, shuffled
from kcml_framework.support.arrays import majority, places_among
from kcml_framework.support.types import Indices, Mask, Matrix

_NEIGHBORS = 10
# A row is doubtful if another class has more than this many times its own class's votes.
_OUTVOTED = 3
# A class of fewer rows could be outvoted wherever they lay, so they are not judged.
_FEWEST_ROWS = 5
# The purest neighbourhoods are this share of the sample.
_PUREST_SHARE = 0.25
# Their rate of dissent must be, with this confidence, above the least rate that does harm.
_CONFIDENCE = 0.995
_HARMFUL_RATE = 0.02
# Neighbours that err this nearly as often as naming the largest class cannot judge a label.
_SHARE_OF_CHANCE = 0.6
# Nor can they, if even in the purest neighbourhoods the majority is below this share.
_LEAST_PURITY = 0.65
# Beyond this many rows only a sample votes, so that the time is linear in the rows.
_MOST_VOTERS = 60_000


def doubtful_rows(
    X: Matrix, y: Indices, clean: bool | str, backend: Backend, groups: Indices | None = None
) -> Indices:
    """Return the rows that their neighbours outvote; under ``"auto"``, only on evidence.

    No class is left with fewer than two rows: a class that is outvoted everywhere is scattered, not
    mislabelled. With ``groups``, a row's neighbours are those of its own group.
    """
    if groups is not None:
        parts = (np.flatnonzero(groups == group) for group in np.unique(groups))
        found = [rows[doubtful_rows(X[rows], y[rows], clean, backend)] for rows in parts]
        return np.sort(np.concatenate(found))
    if not clean or len(y) <= _NEIGHBORS:
        return np.zeros(0, np.int64)
    X = backend.rows(X)
    voters = np.sort(shuffled(len(y))[:_MOST_VOTERS])
    # The rows of a class with too few voters would all be outvoted.
    judged = np.bincount(y[voters], minlength=y.max() + 1)[y] >= _FEWEST_ROWS

    def labels_near(rows: Indices) -> Indices:
        """Return the labels of each row's nearest voters, itself apart."""
        if len(rows) == len(voters) == len(y):
            # One search of all pairs looks at each only once.
            return y[backend.class_neighbors(X, 0 * y, _NEIGHBORS, 0)[0][rows]]
        places = places_among(voters, len(y))
        pool = X if len(voters) == len(y) else X[voters]
        return y[voters[backend.nearest_neighbors(X[rows], pool, _NEIGHBORS, places[rows])]]

    if clean == "auto":
        rows = np.flatnonzero(judged)
        rows = rows[rated_rows(len(rows))]
        if not (len(rows) and _shows_wrong_labels(y[rows], labels_near(rows))):
            return np.zeros(0, np.int64)
    own, most, _ = _votes(y, labels_near(np.arange(len(y))))
    doubtful = judged & (_OUTVOTED * own < most)
    return np.flatnonzero(doubtful & (np.bincount(y, ~doubtful) >= 2)[y])


def _votes(own: Indices, labels: Indices) -> tuple[Indices, Indices, Mask]:
    """Count the votes for each row's own class and for the winner; say if those differ."""
    winners = majority(labels)
    first, second = ((labels == each[:, None]).sum(axis=1) for each in (own, winners))
    return first, second, own != winners


def _shows_wrong_labels(own: Indices, labels: Indices) -> bool:
    """Weigh the evidence in a sample of rows, given their classes and those of their neighbours."""
    _, most, dissent = _votes(own, labels)
    chance = 1 - np.bincount(own).max() / len(own)
    # Ties in purity are broken at random, since the rows may be sorted by class.
    order = np.lexsort([shuffled(len(own)), -most])[: int(_PUREST_SHARE * len(own))]
    purest = dissent[order]
    blind = dissent.mean() >= _SHARE_OF_CHANCE * chance
    if not purest.any() or blind or most[order].mean() < _LEAST_PURITY * _NEIGHBORS:
        return False
    # Clopper and Pearson's lower bound.
    rate = betaincinv(purest.sum(), np.sum(~purest) + 1, 1 - _CONFIDENCE)
    # With overlap alone, it is seldom above the square of the rate among all rows.
    return bool(rate > max(_HARMFUL_RATE, dissent.mean() ** 2))
