"""The methods of a study: estimators, or tables of settings that name them and their parts."""

import functools
import itertools
import math
import operator
import pkgutil
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from sklearn.pipeline import make_pipeline

from kcml_framework.evaluation.baselines import method_named
from kcml_framework.evaluation.grids import Grid, grid_points, with_settings
from kcml_framework.learning.method import MetricLearner
from kcml_framework.learning.transformer import MetricTransformer
from kcml_framework.registry import KINDS, registered, resolve
from kcml_framework.support.checks import check_choice
from kcml_framework.support.objects import estimators_in

# A table of more methods could not be read, so a larger ablation is a slip.
_MOST_METHODS = 1000
_PARTS = ("regularizer", "loss", "reducer", "miner", "space")
# A list is the value of these, and no ablation.
_LIST_VALUES = (
    "bounds",
    "prior",
    "init",
    "basis",
    "methods",
    "Cs",
    "ks",
    "scales",
    "grid",
    "preprocess",
)


class StudyMethod(NamedTuple):
    """An estimator, and the grid to tune it over, if any."""

    estimator: Any
    grid: Grid | None


@contextmanager
def under(key: str) -> Iterator[None]:
    """Begin the message of a mistake in the block with the key that it is under."""
    try:
        yield
    except (ValueError, TypeError, ImportError, AttributeError) as error:
        raise ValueError(f"{key}: {error}") from error
    except RecursionError:
        raise ValueError(f"{key}: Its lists or tables are nested too deeply.") from None


def study_methods(given: Mapping[str, Any], random_state: int) -> dict[str, StudyMethod]:
    """Return the checked methods, with each ablation expanded and each estimator seeded."""
    found = {}
    for key, method in given.items():
        if isinstance(method, Mapping):
            named = list(_expanded(str(key), method))
        else:
            estimator, grid = method if isinstance(method, tuple) else (method, None)
            named = [(str(key), StudyMethod(estimator, grid))]
        for name, (estimator, grid) in named:
            with under(f"methods.{key}"):
                if name in found:
                    raise ValueError(f"The name {name!r} occurs twice.")
                estimator = seeded(method_named(estimator), random_state)
                _validate(estimator)
            with under(f"methods.{key}.grid"):
                for point in grid_points(grid):
                    _validate(with_settings(estimator, point))
            found[name] = StudyMethod(estimator, grid or None)
    return found


def seeded(estimator: Any, random_state: int) -> Any:
    """Return a copy with this seed wherever it has none, so that a fold can be repeated."""
    settings = estimator.get_params()
    unseeded = (
        name for name in settings if name.endswith("random_state") and settings[name] is None
    )
    return with_settings(estimator, dict.fromkeys(unseeded, random_state))


def steps_of(given: object) -> Any:
    """Return the pipeline of a list of classes' names, or of tables with an ``estimator``."""
    tables = [
        each if isinstance(each, Mapping) else {"estimator": each} for each in _as_list(given)
    ]
    made = [
        with_settings(_imported(each.get("estimator")), _without(each, "estimator"))
        for each in tables
    ]
    return make_pipeline(*made) if made else None


def _expanded(key: str, table: Mapping[str, Any]) -> Iterator[tuple[str, StudyMethod]]:
    """Yield a method for each combination of the table's lists."""
    table = _flattened(table, KINDS)
    lists = {n: v for n, v in table.items() if isinstance(v, list) and n not in _LIST_VALUES}
    if empty := [name for name in lists if not lists[name]]:
        raise ValueError(f"methods.{key}.{empty[0]}: The list is empty.")
    # A list of plain values is one value of a parameter that takes a tuple.
    usual = _estimator(key, {**table, **{name: lists[name][0] for name in lists}}).get_params()
    for name in [name for name in lists if isinstance(usual.get(name), tuple)]:
        if not isinstance(lists[name][0], list | tuple):
            del lists[name]
    count = math.prod(map(len, lists.values()))
    if count > _MOST_METHODS:
        raise ValueError(
            f"methods.{key}: Its lists make {count:,} methods, and a study takes at most "
            f"{_MOST_METHODS:,}. Give fewer values, or tune over them as its grid."
        )
    for values in itertools.product(*lists.values()):
        chosen = dict(zip(lists, values, strict=True))
        with under(f"methods.{key}"):
            label = ", ".join(_label(name, value) for name, value in chosen.items())
        yield f"{key} ({label})" if label else key, _made(key, {**table, **chosen})


def _flattened(table: Mapping[str, Any], owners: Container[str]) -> dict[str, Any]:
    """Spell ``loss.delta``, which TOML reads as a table in a table, as ``loss__delta``."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        if name in owners and isinstance(value, Mapping) and "name" not in value:
            flat |= {f"{name}__{inner}": each for inner, each in _flattened(value, value).items()}
        else:
            flat[name] = value
    return flat


def _estimator(key: str, table: Mapping[str, Any]) -> Any:
    """Return the estimator that the table names, at its defaults."""
    with under(f"methods.{key}"):
        if "estimator" in table:
            return _imported(table["estimator"])
        if "method" in table or not table.keys() & set(_PARTS) or key in registered("method"):
            return method_named(table.get("method", key))
        return MetricLearner()


def _made(key: str, table: Mapping[str, Any]) -> StudyMethod:
    estimator = _estimator(key, table)
    settings = _without(table, "estimator", "method", "grid", "preprocess")
    for name, value in settings.items():
        with under(f"methods.{key}.{name}"):
            if "__" not in name:
                check_choice(
                    "key", name, [*estimator.get_params(deep=False), "grid", "preprocess", "method"]
                )
            estimator = with_settings(estimator, {name: _value(name, value)})
    with under(f"methods.{key}.grid"):
        grids = [
            {
                n: [_value(n, each) for each in _as_list(v)]
                for n, v in _flattened(grid, grid).items()
            }
            for grid in _as_list(table.get("grid", []))
        ]
    with under(f"methods.{key}.preprocess"):
        if steps := steps_of(table.get("preprocess", [])):
            estimator = make_pipeline(*steps.named_steps.values(), estimator)
            last = estimator.steps[-1][0]
            before = tuple(f"{name}__" for name in steps.named_steps)
            grids = [
                {n if n.startswith(before) else f"{last}__{n}": v for n, v in grid.items()}
                for grid in grids
            ]
    return StudyMethod(estimator, grids or None)


def _value(name: str, value: Any) -> Any:
    """Return a setting as Python has it. A part is a name, a table with a name, or a sum."""
    if name not in _PARTS or (name, value) in (("space", "none"), ("miner", "auto")):
        # TOML has no None.
        return None if isinstance(value, str) and value == "none" else value
    if isinstance(value, Mapping):
        return with_settings(resolve(name, value.get("name")), _without(value, "name"))
    terms = (
        [each.strip() for each in value.split("+")] if isinstance(value, str) else _as_list(value)
    )
    parts = (
        _value(name, each) if isinstance(each, Mapping) else resolve(name, each) for each in terms
    )
    return functools.reduce(operator.add, parts)


def _label(name: str, value: object) -> str:
    if isinstance(value, Mapping):
        return " ".join(
            [str(value.get("name")), *map("{0[0]}={0[1]}".format, _without(value, "name").items())]
        )
    if isinstance(value, list) and name in _PARTS:
        return " + ".join(_label(name, each) for each in value)
    return str(value) if name in (*_PARTS, "method") else f"{name}={value}"


def _imported(name: object) -> Any:
    if not isinstance(name, str) or "." not in name:
        raise ValueError(f"Name a class in full, such as sklearn.decomposition.PCA; got {name!r}.")
    module, _, last = name.rpartition(".")
    check_choice(
        "class", last, [each for each in dir(pkgutil.resolve_name(module)) if each[0].isupper()]
    )
    return pkgutil.resolve_name(name)()


def _validate(estimator: Any) -> None:
    if not hasattr(estimator, "transform"):
        raise ValueError(f"{estimator!r} has no transform, so it gives no distance to score.")
    for each in estimators_in(estimator):
        if isinstance(each, MetricTransformer) and hasattr(each, "validate"):
            each.validate()
        elif hasattr(each, "_parameter_constraints"):
            each._validate_params()


def _without(table: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in table.items() if name not in names}


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
