"""Write ``generated/``: the API pages, and the tables that come from the registry."""

import importlib
import inspect
import re
import typing
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import kcml_framework
from kcml_framework import Doublets, Learner, ListLoss, Method, Quadruplets, extend, registered
from kcml_framework.extend import Problem
from kcml_framework.learning.transformer import AUTHOR_HOOKS, MetricTransformer
from kcml_framework.registry import name_of, resolve
from kcml_framework.solving.run import choose_solver
from kcml_plugins.spaces import Cosine

#: The pages of the core's names, by the layers that they come from.
_CORE_PAGES = {
    "learning": ("Learners", ("learning",)),
    "metric": ("Metrics, and what is done with one", ("metric", "tables")),
    "evaluation": (
        "Predictors and adapters; scores, tuning and studies",
        ("prediction", "search", "evaluation"),
    ),
    "model": ("Constraints, parts and solutions", ("model", "supervision", "support", "compute")),
    "registry": ("The registry", ("registry",)),
}
_MODULES = {
    "kcml_framework.evaluation.plots": "Plots",
    "kcml_framework.testing": "Checks for plugin authors",
    "kcml_plugins.methods": "Methods",
    "kcml_plugins.metric_learn": "metric-learn's interface",
    "kcml_plugins.regularizers": "Regularizers",
    "kcml_plugins.losses": "Losses",
    "kcml_plugins.reducers": "Reducers",
    "kcml_plugins.miners": "Miners",
    "kcml_plugins.spaces": "Spaces",
    "kcml_plugins.bounds": "Bound rules",
    "kcml_plugins.solvers": "Solvers",
}
_PSD_MODES = ("constrain", "project")


def api_pages() -> Iterator[tuple[str, str]]:
    """Yield the name and text of a page for each layer of the core and each public module."""
    yield "extend", _api_page("Writing a plugin", extend, extend.__all__, hooks=True)
    for page, (title, layers) in _CORE_PAGES.items():
        names = [name for name in kcml_framework.__all__ if _layer_of(name) in layers]
        yield page, _api_page(title, kcml_framework, names)
    for path, title in _MODULES.items():
        module = importlib.import_module(path)
        own = [
            name
            for name, value in vars(module).items()
            if getattr(value, "__module__", None) == path and not name.startswith("_")
        ]
        yield path.rpartition(".")[2], _api_page(title, module, getattr(module, "__all__", own))


def _layer_of(name: str) -> str:
    home = getattr(getattr(kcml_framework, name), "__module__", "")
    if home.startswith("kcml_framework."):
        return home.split(".")[1]
    return "registry" if name == "hookimpl" else "support"


def _api_page(title: str, module, names: list[str], hooks: bool = False) -> str:
    """Return a page of these names. Only one for authors shows the estimators' ``hooks``."""
    lines = [title, "=" * len(title), "", f"Import these from ``{module.__name__}``.", ""]
    lines += [f".. currentmodule:: {module.__name__}", ""]
    for name in names:
        value = getattr(module, name)
        if module is extend and name in kcml_framework.__all__:
            if inspect.isclass(value) and issubclass(value, MetricTransformer):
                lines += [f".. autoclass:: {name}", "   :members:", "   :no-index:"]
            else:
                lines += [f":py:obj:`kcml_framework.{name}` is here too."]
        elif typing.get_origin(value):
            lines += [f".. py:type:: {name}", "", f"   ``{value}``"]
        elif inspect.isclass(value):
            lines += [f".. autoclass:: {name}", "   :members:", "   :show-inheritance:"]
            if issubclass(value, MetricTransformer) and not hooks:
                lines += [f"   :exclude-members: {', '.join(sorted(AUTHOR_HOOKS))}"]
        elif inspect.isroutine(value):
            lines += [f".. autofunction:: {name}"]
        else:
            lines += [f".. py:data:: {name}"]
        lines.append("")
    return "\n".join(lines)


def method_table() -> str:
    """Tabulate the recipe of each registered method that is an instance of the model."""
    rows = []
    for name, entry in registered("method").items():
        if issubclass(entry.part, Method):
            recipe = entry.part().recipe()
            terms = resolve("regularizer", recipe.regularizer).terms()
            rows.append(
                [
                    f"`{name}`",
                    " + ".join(map(_registered_name, terms)),
                    name_of("loss", resolve("loss", recipe.loss)),
                    name_of("reducer", resolve("reducer", recipe.reducer)),
                    name_of("miner", resolve("miner", recipe.miner)),
                    "cosine" if isinstance(recipe.space, Cosine) else f'`psd="{recipe.psd}"`',
                ]
            )
    others = [
        f"`{name}`"
        for name, entry in registered("method").items()
        if issubclass(entry.part, Learner) and not issubclass(entry.part, Method)
    ]
    table = _table(["Method", "Regularizer", "Loss", "Reducer", "Miner", "Space"], rows)
    return f"{table}\nWithout a recipe, and so without a gap: {', '.join(others)}.\n"


def _registered_name(term) -> str:
    """Name a regularizer, or the registered one that it extends."""
    names = {entry.part: name for name, entry in registered("regularizer").items()}
    return next((names[base] for base in type(term).__mro__ if base in names), type(term).__name__)


def solver_table() -> str:
    """Tabulate who accepts each composition, merging the parts that are treated alike."""
    losses: dict[tuple, list[str]] = {}
    for loss in (
        name for name, entry in registered("loss").items() if not entry.part.takes_cosines
    ):
        column = tuple((part, _verdicts(part, loss)) for part in registered("regularizer"))
        losses.setdefault(column, []).append(loss)
    rows = []
    for column, alike in losses.items():
        regularizers: dict[tuple, list[str]] = {}
        for regularizer, verdicts in column:
            regularizers.setdefault(verdicts, []).append(regularizer)
        rows += [[", ".join(alike), ", ".join(names), *row] for row, names in regularizers.items()]
    return _table(["Loss", "Regularizer", *(f'`psd="{psd}"`' for psd in _PSD_MODES)], rows)


def _verdicts(regularizer: str, loss: str) -> tuple[str, ...]:
    X = np.random.RandomState(0).randn(20, 3)
    indices, similar = np.arange(20).reshape(10, 2), np.arange(10) < 5
    pairs, parts = (
        Doublets(indices, similar),
        (resolve("regularizer", regularizer), resolve("loss", loss)),
    )
    if parts[1].takes_roots:
        pairs = Quadruplets(indices.reshape(5, 4))
    elif isinstance(parts[1], ListLoss):
        pairs = parts[1].lists(indices, np.ones((10, 1)))
    elif parts[1].refusal(pairs):
        pairs = Doublets(indices, similar, bounds=np.ones(10))
    modes = _PSD_MODES[: 1 if parts[0].is_set() else 2]
    return (*(_willing(Problem(X, pairs, *parts, psd=psd)) for psd in modes), "refused")[:2]


def _willing(problem: Problem) -> str:
    names = [
        name for name in registered("solver") if not resolve("solver", name).objection(problem)
    ]
    try:
        chosen = name_of("solver", choose_solver(problem))
    except ValueError:
        chosen = None
    return ", ".join(f"**{name}**" if name == chosen else name for name in names) or "none"


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _write_pages(app) -> None:
    files = {f"{name}.rst": text for name, text in api_pages()}
    files |= {"methods.txt": method_table(), "solvers.txt": solver_table()}
    folder = Path(app.srcdir) / "generated"
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


def _skip_routing(app, what, name, *details) -> bool | None:
    """Leave out the ``set_fit_request`` methods that scikit-learn adds to every estimator."""
    return True if re.fullmatch(r"set_\w+_request", name) else None


def _end_sections(app, what, name, member, options, lines: list[str]) -> None:
    """Keep a sentence that follows a list of parameters from being read as one more parameter."""
    for number in range(len(lines) - 1, 0, -1):
        is_sentence = re.match(r"[A-Z`]\S* \w+ ", lines[number])
        if is_sentence and not lines[number - 1]:
            lines.insert(number, "")


def setup(app) -> dict[str, bool]:
    app.connect("autodoc-skip-member", _skip_routing)
    app.connect("autodoc-process-docstring", _end_sections, priority=100)
    app.connect("builder-inited", _write_pages)
    return {"parallel_read_safe": True}
