"""What a metric says of itself."""

from dataclasses import asdict
from typing import Any

import numpy as np

from kcml_framework.metric.metric import Metric
from kcml_framework.support.types import PathLike
from kcml_framework.tables.table import default_name


def names_of_features(metric: Metric) -> list[str]:
    """Return the metric's feature names, or else numbers counted from 1."""
    return list(metric.feature_names or map(default_name, range(metric.n_features)))


def describe(model: Metric | PathLike) -> dict[str, Any]:
    """Say how a metric was made and which features it takes, as ``kcml inspect`` does.

    Parameters
    ----------
    model : Metric, str or path
        A metric, or its file.

    Returns
    -------
    dict
        Its provenance, sizes, threshold and encoding. ``features`` gives each one's share of the
        diagonal of M in the scaled space, largest first.
    """
    metric = model if isinstance(model, Metric) else Metric.load(model)
    weights = metric.scaled_diagonal()
    names = names_of_features(metric)
    shares = weights / (weights.sum() or 1.0)
    order = np.argsort(-shares, kind="stable")
    plain = ("provenance", "n_features", "n_outputs", "rank", "normalize", "side", "vote")
    return {name: getattr(metric, name) for name in plain} | {
        "decision": metric.decision and asdict(metric.decision),
        "features": [{"name": names[n], "share": float(shares[n])} for n in order],
        "encoding": metric.encoding,
    }
