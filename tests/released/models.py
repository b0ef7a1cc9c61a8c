"""Everything that a user can get from a loaded model, as plain JSON values."""

import numpy as np

ARRAYS = ("components", "scaling", "centre", "span", "negative")
HEADER = (
    "outside",
    "feature_names",
    "normalize",
    "normalizes_pairs",
    "side",
    "encoding",
    "provenance",
    "vote",
)
DECISION = ("rule", "threshold", "slope", "intercept")
# The matrices of a model with free text are too large to record. What it maps is enough.
_LARGEST = 2000


def header(metric):
    """Return what the file's header held."""
    fields = {name: getattr(metric, name) for name in HEADER}
    fields["outside"] = np.asarray(metric.outside).tolist()
    fields["feature_names"] = metric.feature_names and list(metric.feature_names)
    fields["decision"] = metric.decision and {
        name: getattr(metric.decision, name) for name in DECISION
    }
    return fields


def numbers(metric, rows):
    """Return the model's arrays, and what it makes of the rows and of every pair of them."""
    rows = np.array(rows)
    found = {name: getattr(metric, name) for name in ARRAYS if getattr(metric, name) is not None}
    found["transform"] = metric.transform(rows)
    found["transform, normalize=True"] = metric.transform(rows, normalize=True)
    found["transform, normalize=False"] = metric.transform(rows, normalize=False)
    # The documents of another encoder have a width of their own.
    same_width = metric.side == "both" or metric.n_outputs == metric.n_features
    if same_width:
        found["transform_documents"] = metric.transform_documents(rows)
    # Release 0.1.0 ignored normalize in its distances: a fault, which is not to be kept.
    if metric.normalizes_pairs and same_width:
        pairs = rows[np.column_stack(np.triu_indices(len(rows), 1))]
        found["get_mahalanobis_matrix"] = metric.get_mahalanobis_matrix()
        found["pair_distance"] = metric.pair_distance(pairs)
        if metric.decision is not None:
            found["pair_statistic"] = metric.pair_statistic(pairs)
            found["predict_pairs"] = metric.predict_pairs(pairs)
            found["probability"] = metric.decision.probability(found["pair_statistic"])
    return {name: values.tolist() for name, values in found.items() if values.size < _LARGEST}
