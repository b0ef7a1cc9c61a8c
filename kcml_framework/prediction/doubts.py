"""The cells of a new row that the known rows cannot vouch for, and other values for them.

Those are a gap in a column that seldom had one, an unseen category, and a number far outside the
known ones. Such a row is also scored with the cells of several known rows in their place. The more
those scores differ, the less sure its prediction is.
"""

from collections.abc import Iterator

import numpy as np

from kcml_framework.prediction.known import KnownRows
from kcml_framework.support.arrays import LARGE_BLOCK, blocks
from kcml_framework.support.types import Indices, Matrix
from kcml_framework.tables.dataset import Dataset

N_GUESSES = 32
# A column had enough gaps to learn what one means, if it had so many.
_ENOUGH_GAPS = 10
# A number is held to the known range, beyond which the vote would fade towards the mean. One that
# is a whole range beyond is in doubt in this share of the guesses.
_MOST_DOUBT = 0.5
# A time is in no doubt, and may go on for this share of its range.
_TIME_AHEAD = 0.25
# The doubt from which each guess replaces a cell: evenly spread, and in no step with the labels.
_THRESHOLDS = (np.arange(N_GUESSES) * 13 % N_GUESSES + 0.5) / N_GUESSES


class Doubts:
    """What the known rows' columns were like. If not ``cautious``, no cell is ever in doubt."""

    def __init__(self, table: Dataset, known: KnownRows, cautious: bool) -> None:
        encoding = table.encoding
        order = np.argsort(known.y, kind="stable")
        self._owners = encoding.owners
        self._places = np.cumsum(encoding.widths) - 1
        ends = np.zeros((2, len(self._places)))
        gaps = np.zeros(len(self._places))
        for place, column in enumerate(encoding.features):
            if column.role in ("number", "date"):
                values = table.cells[column.name][known.rows]
                filled = np.where(np.isnan(values), column.fill or np.nan, values)
                ends[:, place] = (filled.min(), filled.max())
                gaps[place] = np.isnan(values).sum()
        self._ranges = np.where(ends[1] > ends[0], ends[1] - ends[0], np.inf)
        self._seldom_missing = cautious & (gaps < _ENOUGH_GAPS)
        self._timed = np.array([column.name == encoding.time for column in encoding.features])
        #: The latest time, after which a row has a calibration of its own.
        self.latest = ends[1, self._timed].sum()
        ends[1, self._timed] += _TIME_AHEAD * self._ranges[self._timed]
        self._limits = np.where(cautious & (self._ranges < np.inf), ends, [[-np.inf], [np.inf]])
        # The guesses take their cells from rows that are spread evenly over the labels.
        shares = np.cumsum(known.weights[order]) / known.weights.sum()
        donors = order[np.searchsorted(shares, (np.arange(N_GUESSES) + 0.5) / N_GUESSES)]
        self._donors = table.among(known.rows[donors]).X

    def of(self, asked: Dataset) -> tuple[Matrix, Matrix]:
        """Return the features with far numbers drawn in, and each cell's doubt from 0 to 1."""
        X = asked.X
        values = X[:, self._places]
        inside = values.clip(*self._limits)
        beyond = np.minimum(np.abs(values - inside) / self._ranges, 1.0)
        if beyond.any():
            X = X.copy()
            X[:, self._places] = inside
        return X, np.maximum(asked.gaps & self._seldom_missing, _MOST_DOUBT * beyond * ~self._timed)

    def guesses(self, X: Matrix, doubts: Matrix) -> Iterator[tuple[Indices, Matrix]]:
        """Yield blocks of the rows that are in doubt, with the features of each one's guesses."""
        unsure = np.flatnonzero(doubts.max(axis=1) > _THRESHOLDS.min())
        for rows in (
            unsure[block] for block in blocks(len(unsure), LARGE_BLOCK // self._donors.size)
        ):
            replaced = doubts[rows][:, None, self._owners] > _THRESHOLDS[:, None]
            yield rows, np.where(replaced, self._donors, X[rows, None]).reshape(-1, X.shape[1])
