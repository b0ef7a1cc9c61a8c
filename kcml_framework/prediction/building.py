"""Making a predictor of known rows: with a metric that is learned on them, or with a saved one."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from sklearn.utils import check_random_state

from kcml_framework.learning.transformer import RELEASE
from kcml_framework.metric.metric import Metric, has_seen, row_checksums
from kcml_framework.prediction.calibration import Calibration
from kcml_framework.prediction.choosing import Choice, Chooser
from kcml_framework.prediction.features import Features
from kcml_framework.prediction.held_out import HeldOutRows
from kcml_framework.prediction.known import KnownRows
from kcml_framework.prediction.predictor import Predictor
from kcml_framework.registry import resolve
from kcml_framework.support.memory import require_memory
from kcml_framework.support.messages import COLUMN_NAMES
from kcml_framework.support.objects import set_within
from kcml_framework.support.progress import announce
from kcml_framework.support.types import Matrix, Seed
from kcml_framework.tables.dataset import Dataset
from kcml_framework.tables.derived import with_derived

# At its peak a fit holds about this many bytes for each row and feature.
_BYTES_PER_ENTRY = 48


def learned_predictor(
    learner: Any, bend: bool, table: Dataset, known: KnownRows, kind: str, unlog: bool, seed: Seed
) -> tuple[Predictor, HeldOutRows]:
    """Learn a metric, and calibrate this ``kind`` of vote. ``learner`` is ``"auto"``, or a method.

    With ``unlog``, held-out rows may choose a logged target's own units after all.
    """
    encoding = with_derived(table.encoding, table.cells, known.rows if bend else None, True)
    table = replace(table, encoding=encoding)
    names = tuple(encoding.feature_names)
    require_memory(
        _BYTES_PER_ENTRY * len(known) * len(names),
        f"Predicting from {len(known):,} rows of {len(names):,} features",
        "Give fewer rows. Or leave out columns of many categories with `drop`.",
    )
    rows = table.among(known.rows)
    X = rows.X
    chooser = _chooser(rows, known, kind, unlog, seed)
    with set_within(COLUMN_NAMES, names):
        choice = chooser.automatic() if learner == "auto" else chooser.with_learner(learner)
    made = {"kcml": RELEASE} | choice.metric.provenance | {"rows_seen": row_checksums(X)}
    made |= {"n_rows": int((known.places >= 0).sum()), "supervision": known.supervision.kind}
    made["held_out"] = choice.held_out.record()
    metric = replace(
        choice.metric, feature_names=names, encoding=encoding.to_dict(), provenance=made
    )
    return _predictor(metric, table, X, choice), choice.held_out


def reused_predictor(
    metric: Metric, table: Dataset, known: KnownRows, kind: str, unlog: bool, seed: Seed
) -> Predictor:
    """Return the predictor of a saved metric, with its own calibration if these are its own rows.

    For others a new one is made, and the more cautious of the two is kept. A metric that brings
    none, and has seen these rows, is learned again in folds for that.
    """
    if metric.side != "both":
        raise ValueError("This metric maps queries to search documents, and cannot predict.")
    rows = table.among(known.rows)
    X = rows.X
    own = Calibration.from_dict(metric.vote) if metric.vote else None
    if own and (own.kind, own.numeric, own.logged) != (kind, known.names is None, known.logged):
        own = None
    if own and own.digest == known.digest(X):
        return Predictor.of(metric, replace(table), known, own, X)
    chooser = _chooser(rows, known, kind, unlog and not metric.vote, seed)
    if own is None and has_seen(metric.provenance, X):
        announce("The metric has seen these rows, so it is learned again in folds to calibrate.")
        choice = chooser.with_learner(_learner_of(metric), metric)
    else:
        choice = chooser.with_metric(metric)
    if own and own.error > choice.calibration.error:
        choice = replace(choice, calibration=own)
    return _predictor(metric, replace(table), X, choice)


def _chooser(rows: Dataset, known: KnownRows, kind: str, unlog: bool, seed: Seed) -> Chooser:
    features = Features(rows.X, rows.encoding, known)
    return Chooser(features, rows.times, kind, unlog and known.logged, check_random_state(seed))


def _predictor(metric: Metric, table: Dataset, X: Matrix, choice: Choice) -> Predictor:
    predictor = Predictor.of(metric, table, choice.known, choice.calibration, X)
    # NumPy's usual quantile of a few rows is exceeded by more of the new ones.
    strangeness = predictor.usual_strangeness(choice.tests, choice.scores, method="weibull")
    predictor.calibration = replace(
        choice.calibration, digest=choice.known.digest(X), strangeness=strangeness
    )
    return predictor


def _learner_of(metric: Metric) -> Any:
    """Return the learner that made a metric; or None, for the starting distance to stand in."""
    with suppress(KeyError, ValueError):
        made = metric.provenance
        learner = resolve("method", made["method"]).set_params(**made["parameters"])
        learner.validate()
        return learner
    return None
