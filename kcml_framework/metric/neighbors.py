"""Listing each row's nearest rows, with their distances."""

from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kcml_framework.compute.native_geometry import squared_distances
from kcml_framework.compute.neighbors.search import nearest_neighbors
from kcml_framework.metric.metric import Metric
from kcml_framework.metric.tables import USUAL_K, ModelTables
from kcml_framework.support.checks import check_count
from kcml_framework.support.messages import counted
from kcml_framework.support.tolerances import SUM_ROUNDING
from kcml_framework.support.types import Indices, Matrix, PathLike
from kcml_framework.tables.formats import TableLike
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.writing import TableResult

# A search within a radius asks for this many neighbours, and for so many times more where all are.
_GROWTH = 8


def list_nearest(
    queries: Matrix,
    rows: Matrix,
    k: int | None,
    within: float | None = None,
    own: Indices | None = None,
) -> list[NDArray[Any]]:
    """List each query's ``k`` nearest rows, or all; of those, the ones ``within`` a distance.

    Return the query, the rank from 0, the row and the distance of each, in order. ``own`` names,
    for each query, a row to pass over.
    """
    stacked = np.vstack([queries, rows])
    lengths = np.linalg.norm(queries, axis=1)
    waiting = np.arange(len(queries))
    count = k or _GROWTH
    parts = []
    while len(waiting):
        skipped = None if own is None else own[waiting]
        nearest = nearest_neighbors(queries[waiting], rows, min(count, len(rows)), skipped)
        places, ranks = np.nonzero(nearest >= 0)
        first = waiting[places]
        second = nearest[places, ranks]
        pairs = np.column_stack([first, len(queries) + second])
        distances = np.sqrt(squared_distances(stacked, pairs))
        distances[distances < SUM_ROUNDING * lengths[first]] = 0.0
        near = distances <= (np.inf if within is None else within)
        may_have_more = k is None and count < len(rows)
        waiting = first[near & (ranks == count - 1) & may_have_more]
        listed = near & ~np.isin(first, waiting)
        parts.append([each[listed] for each in (first, ranks, second, distances)])
        count *= _GROWTH
    columns = [np.concatenate(each) for each in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return [each[order] for each in columns]


def find_neighbors(
    model: Metric | PathLike,
    data: TableLike,
    reference: TableLike | None = None,
    *,
    k: int | None = None,
    within: float | None = None,
    label: str | None = None,
    columns: bool = False,
    shares: bool = False,
    options: ReadOptions | None = None,
) -> TableResult:
    """List each row's nearest rows, with their distances, as ``kcml neighbors`` does.

    Parameters
    ----------
    model : Metric, str or path
        A metric, or its file.
    data : str, path or DataFrame
        The rows to find neighbours for.
    reference : str, path or DataFrame, default=None
        The rows to search. None searches the other rows of ``data``.
    k : int, default=None
        How many for each row. None gives 5, or all that are ``within``.
    within : float, default=None
        List only neighbours that are this near; 0 finds duplicates.
    label : str, default=None
        The column of classes, if it is not the one that the metric was fitted on.
    columns : bool, default=False
        Also give each of the table's columns, for the row and for its neighbour.
    shares : bool, default=False
        Also give each column's share of the squared distance. See :meth:`Metric.distance_shares`.
    options : ReadOptions, default=None
        How to read the tables. None works that out from their contents.

    Returns
    -------
    TableResult
        A line for each row and neighbour, with its ``rank``, ``neighbor`` and ``distance``.
    """
    check_count("k", k, optional=True)
    if within is not None and not within >= 0:
        raise ValueError(f"`within` must be a distance of at least 0, got {within!r}.")
    tables = ModelTables(model, options, label)
    asked, searched = tables.read_both(data, reference)
    if asked is searched and tables.metric.side != "both":
        raise ValueError("The model maps queries to search documents. Give `reference`.")
    queries = tables.queries(asked.X)
    rows = tables.documents(searched.X)
    own = np.arange(len(rows)) if asked is searched else None
    most = k or (USUAL_K if within is None else None)
    first, rank, second, distances = list_nearest(queries, rows, most, within, own)
    heading, names = asked.row_names()
    others = searched.row_names()[1]
    table = [(heading, names[first]), ("rank", rank + 1), ("neighbor", others[second])]
    table += [("distance", distances), *((name, y[first]) for name, y in asked.label_column())]
    table += [(f"neighbor_{name}", y[second]) for name, y in searched.label_column()]
    groups = []
    if columns:
        groups = [
            asked.own_columns(first),
            [(f"neighbor_{name}", cells) for name, cells in searched.own_columns(second)],
        ]
    if shares and len(first):
        parts = tables.metric.distance_shares(asked.X[first], searched.X[second])
        parts /= np.where(distances > 0, distances**2, np.inf)[:, None]
        headings = map("share_{}".format, tables.metric.column_names)
        groups.append(list(zip(headings, parts.round(6).T, strict=True)))
    table += chain.from_iterable(zip(*groups, strict=True))
    twins = len(np.unique(first[distances == 0]))
    summary = f"{twins} of {counted(len(queries), 'row')} have a neighbour at no distance."
    return TableResult(table, [summary], tables.notes, inputs=tables.inputs)
