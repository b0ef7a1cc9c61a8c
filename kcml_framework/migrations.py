"""All that opens what earlier releases stored: their pickles and their model files.

It imports nothing of the package until a pickle needs it, so that every layer can call it.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import fields
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeAlias

State: TypeAlias = dict[str, Any]

#: Each module that pickles name and that is gone, and the one that now holds its classes.
_MOVED = {
    "kcml_framework.compute.cosine": "kcml_plugins.spaces.cosine",
    "kcml_framework.compute.native": "kcml_framework.compute.backends",
    "kcml_framework.evaluation.predictors": "kcml_framework.prediction",
    "kcml_framework.evaluation.predictors.estimators": "kcml_framework.prediction.estimators",
    "kcml_framework.learning.decision": "kcml_framework.metric.decision",
    "kcml_framework.learning.metric": "kcml_framework.metric.metric",
    "kcml_framework.model.backend": "kcml_framework.compute.choice",
    "kcml_framework.tables.cells": __name__,
    "kcml_plugins.metric_learn._local": "kcml_plugins.metric_learn",
    "kcml_plugins.metric_learn._order": "kcml_plugins.metric_learn",
    "kcml_plugins.metric_learn._pairs": "kcml_plugins.metric_learn",
    "kcml_plugins.metric_learn._scatter": "kcml_plugins.metric_learn",
    "kcml_plugins.miners.nearest_doublets": "kcml_plugins.miners",
    "kcml_plugins.miners.nearest_triplets": "kcml_plugins.miners",
    "kcml_plugins.solvers.factored": "kcml_plugins.solvers",
}


class MovedModules(MetaPathFinder, Loader):
    """Imports a module that is gone as the names of its new home."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        names = vars(import_module(_MOVED[module.__name__]))
        vars(module).update({name: names[name] for name in names if not name.startswith("__")})


def upgraded(instance: object, state: State) -> State:
    """Return the state of an unpickled object as this release would have stored it."""
    for base in reversed(type(instance).__mro__):
        if base.__module__.startswith("kcml_") and base.__name__ in _UPGRADES:
            state = _UPGRADES[base.__name__](state)
    return state


class Upgraded:
    """A dataclass that is pickled without what it has cached, and opens from any release."""

    def __getstate__(self) -> State:
        return {part.name: getattr(self, part.name) for part in fields(self)}  # type: ignore[arg-type]

    def __setstate__(self, state: State) -> None:
        vars(self).update(upgraded(self, state))


class UpgradedEstimator:
    """Put before scikit-learn's base class, it upgrades the pickles of earlier releases."""

    def __setstate__(self, state: State) -> None:
        super().__setstate__(upgraded(self, state))  # type: ignore[misc]


def upgraded_header(header: State, members: list[str]) -> State:
    """Return the header of a model file that has these members, with all of today's fields."""
    arrays = [member.removesuffix(".npy") for member in members]
    if header["version"] == 1:
        header = header | {"normalizes_pairs": not header["normalize"]}
    elif dict(header["decision"] or {}).get("rule") == "raw":
        arrays.append("negative")
    return {"arrays": arrays, "side": "both"} | header


def upgraded_vote(vote: State) -> State:
    """Return a stored calibration with today's fields, so that it predicts as it did."""
    # Release 0.3.0 had larger cells, sought each one's cases in all others, and doubted no row.
    return {"cells": (700, 2000, 10**9, 300), "cautious": False} | vote


class Text(tuple[Any, list[str]]):
    """A column as release 0.3.0 pickled it: each row's place among its texts, and those."""

    def __new__(cls, *parts: Any) -> "Text":
        return super().__new__(cls, parts)


def _metric(state: State) -> State:
    # Release 0.1.0 measured pairs, and set their threshold, without normalising.
    added = {"negative": None, "side": "both", "normalizes_pairs": not state["normalize"]}
    return added | {"vote": None} | state


def _solution(state: State) -> State:
    if "M" in state:  # Release 0.1.0 pickled the dense matrix.
        state["_point"] = _find("model.space:point_of")(state.pop("M"))
    return state


def _learner(state: State) -> State:
    # Release 0.1.0 left no row out.
    none = import_module("numpy").zeros(0, "int64")
    return {"doubtful_": none} | state if "metric_" in state else state


def _method(state: State) -> State:
    # Release 0.1.0 made no second fit at a low rank.
    return {"low_rank_solution_": None} | state if "metric_" in state else state


def _tuner(state: State) -> State:
    if "_labels" in state:  # Release 0.1.0 took only class labels.
        results = state["cv_results_"]
        euclidean = results["mean_test_score"][results["param_method"] == "euclidean"]
        state["_known"] = _find("supervision.classes:Classes")(
            state.pop("_labels"), state["classes_"]
        )
        state["baseline_score_"] = float(import_module("numpy").nanmax(euclidean))
        state["doubtful_"] = state["best_estimator_"].doubtful_
        state["_chose_cosine"] = False
    return state


def _drop_in(state: State) -> State:
    # Release 0.2.0 kept a value under its old name.
    for old, new in pkgutil.resolve_name("kcml_plugins.metric_learn._base:NEW_NAMES").items():
        if new in state and str(state.get(old, "deprecated")) != "deprecated":
            state |= {new: state[old], old: "deprecated"}
    return state


def _dataset(state: State) -> State:
    if "texts" not in state:
        return state
    # Release 0.3.0 held the features, and beside them the text of the columns that had any.
    numpy = import_module("numpy")
    encoding = state["encoding"]
    cells = {}
    for column, end in zip(encoding.features, numpy.cumsum(encoding.widths), strict=True):
        cells[column.name] = state["X_with_gaps"][:, end - 1].copy()
        if column.role in ("category", "text"):
            codes, values = state["texts"][column.name]
            cells[column.name] = numpy.array(values, object)[codes]
    kept = ("encoding", "kept", "y", "numeric", "weights", "n_train", "notes", "headings", "digest")
    ids = state["ids"] and numpy.array(state["ids"], object)
    return {name: state[name] for name in kept} | {"cells": cells, "ids": ids, "warnings": []}


def _known_rows(state: State) -> State:
    if isinstance(state["single"], float):  # Release 0.3.0 held the least weight of a row.
        state["single"] = (state["single"] / state["weights"]).clip(max=1.0)
    return state


def _predictor(state: State) -> State:
    if "_table" in state:  # Release 0.3.0 held the vote, with its own copy of the rows.
        old = state["_predictor"]
        calibration = type(old.calibration)(**upgraded_vote(vars(old.calibration)))
        state["_predictor"] = type(old)(old.metric, state.pop("_table"), old.known, calibration)
        state["_held_out"] = None
    return state


def _find(name: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{name}")


#: By the name of the class whose instances, and whose subclasses', they serve.
_UPGRADES: dict[str, Callable[[State], State]] = {
    "Metric": _metric,
    "Solution": _solution,
    "Learner": _learner,
    "Method": _method,
    "MetricLearnerCV": _tuner,
    "Adapter": _drop_in,
    "Dataset": _dataset,
    "KnownRows": _known_rows,
    "MetricPredictor": _predictor,
}
