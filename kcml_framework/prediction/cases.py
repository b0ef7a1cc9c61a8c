"""A row beside the known cases that made its prediction, in the table's own columns and units."""

from typing import Any

import numpy as np

from kcml_framework.prediction.predictor import Predictor
from kcml_framework.tables.dataset import Dataset
from kcml_framework.tables.writing import TableResult


def cases_frame(predictor: Predictor, asked: Dataset, k: int) -> Any:
    """Return a DataFrame of each asked row, as rank 0, and the ``k`` rows of most weight for it."""
    import pandas as pd

    known = predictor.known
    metric = predictor.metric
    table = predictor.table
    outcome = predictor.outcome(asked)
    rows = np.arange(len(asked))
    weights, near = predictor.weightiest(asked, outcome.predicted, k)
    labels = known.y[known.places[near]]
    theirs = table.among(near.ravel())
    pairs = asked.X.repeat(k, axis=0), theirs.X
    distances = np.linalg.norm(np.subtract(*map(metric.transform, pairs)), axis=1)
    nothing = np.full(len(rows), None)
    no_number = np.full(len(rows), np.nan)
    columns = [
        (table.label_name, outcome.labels, labels if known.names is None else known.names[labels]),
        ("case", nothing, near),
        ("weight", no_number, weights),
        ("distance", no_number, distances),
    ]
    if not metric.normalize:
        most = np.array(metric.column_names, object)[metric.distance_shares(*pairs).argmax(axis=1)]
        columns.append(("differs most in", nothing, np.where(distances > 0, most, None)))
    cells = zip(asked.own_columns(rows), table.own_columns(near.ravel()), strict=True)
    columns += [(name, own, others) for (name, own), (_, others) in cells]

    mixed = [(name, np.c_[own, others.reshape(-1, k)].ravel()) for name, own, others in columns]
    frame = TableResult(mixed).to_frame()
    return frame.set_axis(pd.MultiIndex.from_product([rows, range(k + 1)], names=["row", "rank"]))
