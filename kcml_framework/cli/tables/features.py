"""The steps that fitting and transforming share: indicators, filling and labels."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kcml_framework.cli.tables.cells import category_key, is_gap, tidy, usual_spellings
from kcml_framework.cli.tables.encoding import Column, Encoding
from kcml_framework.cli.tables.errors import counted, listed, quoted

Matrix = NDArray[np.float64]

# At most 18 digits fit an int64. A leading zero marks a code, which stays text.
_WHOLE = re.compile(r"[+-]?(?:0|[1-9][0-9]{0,17})")


def indicators(cells: Sequence[str], column: Column, missing: Sequence[str]) -> Matrix:
    """A row of 0/1 values for each feature, with NaN at gaps and unknown categories."""
    known = {category_key(name): code for code, name in enumerate(column.categories)}
    code_of = {
        cell: -1 if is_gap(cell, missing) else known.get(category_key(cell), -1)
        for cell in set(cells)
    }
    codes = np.array([code_of[cell] for cell in cells])
    wanted = np.arange(len(column.categories))[-len(column.indicated) :]
    return np.where(codes < 0, np.nan, codes == wanted[:, np.newaxis])


def assemble(blocks: list[Matrix], encoding: Encoding, notes: list[str]) -> tuple[Matrix, Matrix]:
    """Join each column's features into X, filled and with its gaps."""
    with_gaps = np.ascontiguousarray(np.concatenate(blocks).T)
    X, start = with_gaps, 0
    for block, column in zip(blocks, encoding.features, strict=True):
        if (gaps := np.isnan(block[0])).any():
            X = X.copy() if X is with_gaps else X
            X[gaps, start : start + len(block)] = column.fill
            value = (
                "shares of the categories" if column.categories else f"median, {column.fill[0]:g}"
            )
            notes.append(
                f"Filled {counted(int(gaps.sum()), 'gap')} in {quoted(column.name)} "
                f"with the training {value}."
            )
        start += len(block)
    return X, with_gaps


def read_labels(
    cells: Sequence[str], missing: Sequence[str], notes: list[str]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The labels that are present, as integers if all are, and which rows have one."""
    present = np.array([not is_gap(cell, missing) for cell in cells])
    given = [cell for cell, has_label in zip(cells, present, strict=True) if has_label]
    usual = usual_spellings(given)
    keys = {cell: category_key(cell).replace("−", "-") for cell in usual}
    if all(map(_WHOLE.fullmatch, keys.values())):
        return np.array([int(keys[cell]) for cell in given], dtype=np.int64), present
    note_merges(usual, "the labels", notes)
    return np.array([usual[cell] for cell in given]), present


def note_merges(usual: dict[str, str], subject: str, notes: list[str]) -> None:
    """Say which spellings were taken for another."""
    merged = {tidy(cell): name for cell, name in usual.items() if tidy(cell) != name}
    if merged:
        notes.append(
            f"Merged spellings in {subject}: read {listed(merged)} as {listed(merged.values())}."
        )
