"""A row beside the known cases that are nearest to it, in the table's own columns and units."""

from typing import Any

import numpy as np

from kcml_framework.prediction.predictor import Predictor
from kcml_framework.support.types import Labels
from kcml_framework.tables.dataset import Dataset
from kcml_framework.tables.writing import TableResult


def cases_frame(predictor: Predictor, asked: Dataset, table: Dataset, k: int) -> Any:
    """Return a DataFrame of each asked row, as rank 0, and its ``k`` nearest rows of the table."""
    import pandas as pd

    known, metric, rows = predictor.known, predictor.metric, np.arange(len(asked.X))
    distances, near = predictor.nearest(asked.X, k)
    labels = known.y[known.places[near]]
    predicted = predictor.calibration.predictions(known, predictor.scores(asked.X))
    columns = [
        (table.label_name, predicted, labels if known.names is None else known.names[labels])
    ]
    nothing = np.full(len(rows), None)
    columns += [("case", nothing, near), ("distance", np.full(len(rows), np.nan), distances)]
    if not metric.normalize:
        shares = metric.distance_shares(asked.X.repeat(k, axis=0), table.X[near.ravel()])
        most = np.array(metric.column_names, object)[shares.argmax(axis=1)]
        columns.append(("differs most in", nothing, np.where(distances.ravel() > 0, most, None)))
    theirs = table.own_columns(near.ravel())
    columns += [
        (name, own, cells)
        for (name, own), (_, cells) in zip(asked.own_columns(rows), theirs, strict=True)
    ]

    def interleaved(own: Labels, cells: Labels) -> Labels:
        return np.column_stack([own, cells.reshape(-1, k)]).ravel()

    frame = TableResult(
        [(name, interleaved(own, cells)) for name, own, cells in columns]
    ).to_frame()
    return frame.set_axis(pd.MultiIndex.from_product([rows, range(k + 1)], names=["row", "rank"]))
