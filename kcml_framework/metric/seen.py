"""Knowing a metric's training rows again, from the checksums of a few of them."""

import zlib
from typing import Any

import numpy as np

from kcml_framework.support.arrays import evenly_spaced
from kcml_framework.support.types import Matrix

_MOST_ROWS = 256
# A score is flattered if at least about this share of its rows were learned from.
_SEEN_SHARE = 0.05


def row_checksums(X: Matrix) -> str:
    """Return what a metric's provenance keeps of its training rows, as ``rows_seen``."""
    return "".join(_checksums(evenly_spaced(X, _MOST_ROWS)))


def has_seen(provenance: dict[str, Any], X: Matrix) -> bool:
    """Say whether a metric was learned from some of these rows."""
    kept = provenance.get("rows_seen")
    if not kept:
        return provenance.get("n_rows") == len(X)
    sample = {kept[start : start + 8] for start in range(0, len(kept), 8)}
    found = sum(map(sample.__contains__, _checksums(X)))
    return bool(found * provenance["n_rows"] >= _SEEN_SHARE * len(X) * len(sample))


def _checksums(X: Matrix) -> list[str]:
    with np.errstate(over="ignore"):
        return [f"{zlib.crc32(row.astype(np.float32).data):08x}" for row in X]
