"""Loading plugins, on first use, and looking their parts up by name."""

import functools
import inspect
import threading
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.metadata import entry_points
from typing import Any, NamedTuple

import pluggy
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, clone

from kcml_framework import hooks
from kcml_framework.model.constraints import Miner
from kcml_framework.model.loss import Loss
from kcml_framework.model.reducer import Reducer
from kcml_framework.model.regularizer import Regularizer
from kcml_framework.model.solver import Solver
from kcml_framework.model.space_factory import SpaceFactory
from kcml_framework.support.checks import check_choice
from kcml_framework.support.messages import warn
from kcml_framework.support.progress import report_progress
from kcml_framework.support.types import Result

#: Each kind of part, with its hook and the class that it must extend.
KINDS: dict[str, tuple[str, type]] = {
    "method": ("kcml_methods", BaseEstimator),
    "regularizer": ("kcml_regularizers", Regularizer),
    "loss": ("kcml_losses", Loss),
    "reducer": ("kcml_reducers", Reducer),
    "miner": ("kcml_miners", Miner),
    "space": ("kcml_spaces", SpaceFactory),
    "solver": ("kcml_solvers", Solver),
}


class PluginWarning(UserWarning):
    """An installed plugin could not be loaded, and was passed over."""


class Entry(NamedTuple):
    """A registered class, and the package or module that registered it."""

    part: type
    source: str


class _Registry:
    def __init__(self) -> None:
        # By kind, then name. More than one entry under a name is a clash.
        self.entries: dict[str, dict[str, list[Entry]]] = {kind: {} for kind in KINDS}
        #: What ``register`` added, as (kind, name, entry). Other processes know nothing of it.
        self.by_hand: list[tuple[str, str, Entry]] = []
        #: By source, then purpose.
        self.presets: dict[str, dict[str, list[Any]]] = {}
        self._lock = threading.RLock()
        self._loaded = False

    def load(self) -> "_Registry":
        with self._lock:
            if not self._loaded:
                self._loaded = True
                try:
                    self._load_entry_points()
                except BaseException:
                    self._loaded = False
                    raise
        return self

    def _load_entry_points(self) -> None:
        points = [
            (p.dist.name if p.dist else p.module, p) for p in entry_points(group=hooks.PROJECT)
        ]
        # KCML's own come first, so that a clash cannot take the place of a built-in solver.
        for source, point in sorted(points, key=lambda each: each[0] != hooks.PROJECT):
            try:
                offered, self.presets[source] = _offered(point.load())
                self.add(offered, source)
            except Exception as error:
                warn(
                    f"The plugin {point.name!r} of {source} was not loaded: {error!r}. "
                    "Mend or uninstall it.",
                    PluginWarning,
                )

    def add(self, offered: list[tuple[str, str, type]], source: str) -> None:
        for kind, name, part in offered:
            self.entries[kind][name] = [*self.rivals(kind, name, part, source), Entry(part, source)]

    def rivals(self, kind: str, name: str, part: type, source: str) -> list[Entry]:
        """Return the entries that this one would clash with, not replace."""
        known = self.entries[kind].get(name, [])
        return [entry for entry in known if entry.source != source and entry.part is not part]


_REGISTRY = _Registry()


def register(plugin: object) -> None:
    """Register the hooks of a module or an object, as an entry point would.

    Registering a name again from the same module replaces the part, so that a notebook cell can be
    run twice. A name that another package has taken is an error.

    Parameters
    ----------
    plugin : module, class or object
        It has functions that are marked with ``hookimpl``.
    """
    registry = _REGISTRY.load()
    source = _source(plugin)
    offered, presets = _offered(plugin)
    for kind, name, part in offered:
        if rivals := registry.rivals(kind, name, part, source):
            raise _clash(kind, name, [*rivals, Entry(part, source)])
    registry.add(offered, source)
    registry.presets[source] = presets
    registry.by_hand += [(kind, name, Entry(part, source)) for kind, name, part in offered]


def carrying_plugins(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that it finds what :func:`register` added, in whatever process it runs."""
    entries = _REGISTRY.entries
    current = [item for item in _REGISTRY.by_hand if item[2] in entries[item[0]].get(item[1], [])]
    return functools.partial(_call_with_parts, current, function)


def _call_with_parts(
    parts: list[tuple[str, str, Entry]], function: Callable[..., Any], *arguments: Any
) -> Any:
    for kind, name, (part, source) in parts:
        _REGISTRY.load().add([(kind, name, part)], source)
    return function(*arguments)


def unregister(plugin: object) -> None:
    """Remove what :func:`register` added for this plugin.

    Parameters
    ----------
    plugin : module, class or object
        What was given to :func:`register`.
    """
    source = _source(plugin)
    _REGISTRY.load().presets.pop(source, None)
    for kind, name, part in _offered(plugin)[0]:
        named = _REGISTRY.entries[kind]
        if kept := [entry for entry in named.pop(name, []) if entry != (part, source)]:
            named[name] = kept


def registered(kind: str) -> dict[str, Entry]:
    """Return the registered parts of one kind.

    Parameters
    ----------
    kind : {"method", "regularizer", "loss", "reducer", "miner", "space", "solver"}
        The kind.

    Returns
    -------
    dict
        For each name, an entry with the class as ``part`` and its package as ``source``. A name
        that several packages claim has them all as its ``source``, and cannot be used.
    """
    check_choice("kind of part", kind, KINDS)
    named = _REGISTRY.load().entries[kind]
    return {name: Entry(entries[0].part, _sources(entries)) for name, entries in named.items()}


def resolve(kind: str, part: object) -> Any:
    """Return a new object for a registered name, or a clone of an object of the right kind."""
    if isinstance(part, str):
        named = _REGISTRY.load().entries[kind]
        check_choice(kind, part, sorted(named))
        if len(named[part]) > 1:
            raise _clash(kind, part, named[part])
        return named[part][0].part()
    base = KINDS[kind][1]
    if not isinstance(part, base):
        hint = f" Write {part.__name__}(), with the brackets." if inspect.isclass(part) else ""
        raise ValueError(
            f"The {kind} must be a registered name or a {base.__name__} object, got {part!r}.{hint}"
        )
    return clone(part)


def preset(purpose: str) -> list[Any]:
    """Return what the plugins offer for a purpose, those of KCML's own package first."""
    presets = _REGISTRY.load().presets
    sources = sorted(presets, key=lambda source: source != hooks.PROJECT)
    offered = [item for source in sources for item in presets[source].get(purpose, [])]
    if not offered:
        raise ValueError(f"No plugin offers a preset for {purpose!r}. Install KCML again.")
    return offered


def advised(purpose: str) -> str:
    """Return the first method offered for a purpose, to put in a message."""
    return f"`{type(resolve('method', preset(purpose)[0])).__name__}`"


def name_of(kind: str, part: object) -> str:
    """Return the name under which the object's class is registered, or else the class's name."""
    for name, entries in _REGISTRY.load().entries[kind].items():
        if any(entry.part is type(part) for entry in entries):
            return name
    return type(part).__name__


def _offered(plugin: object) -> tuple[list[tuple[str, str, type]], dict[str, Any]]:
    """Call the plugin's hooks. Return each (kind, name, class) that it offers, and its presets."""
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    manager.register(plugin() if inspect.isclass(plugin) else plugin)
    manager.check_pending()
    offered = []
    relay = manager.hook
    for kind, (hook, base) in KINDS.items():
        for parts in getattr(relay, hook)():
            if not isinstance(parts, Mapping):
                raise ValueError(f"{hook} must return a mapping from name to class, got {parts!r}.")
            for name, part in parts.items():
                if not (isinstance(name, str) and inspect.isclass(part) and issubclass(part, base)):
                    raise ValueError(
                        f"{hook} must map names to subclasses of {base.__name__}, "
                        f"got {name!r}: {part!r}."
                    )
                offered.append((kind, name, part))
    if not (offered or relay.kcml_presets.get_hookimpls()):
        raise ValueError(
            f"{plugin!r} offers no parts. Mark each hook with @kcml_framework.hookimpl."
        )
    return offered, dict(ChainMap(*relay.kcml_presets()))


def _source(plugin: object) -> str:
    if inspect.ismodule(plugin):
        return plugin.__name__
    return (plugin if inspect.isclass(plugin) else type(plugin)).__module__


def _sources(entries: list[Entry]) -> str:
    return " and ".join(entry.source for entry in entries)


def _clash(kind: str, name: str, entries: list[Entry]) -> ValueError:
    return ValueError(
        f"The {kind} {name!r} is registered by both {_sources(entries)}. Rename one, or "
        "uninstall it."
    )


def run_jobs(
    description: str,
    function: Callable[..., Result],
    jobs: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    in_order: bool = True,
) -> Iterator[Result]:
    """Call ``function`` on each job's arguments through joblib, with a progress bar."""
    calls = (delayed(carrying_plugins(function))(*job) for job in jobs)
    try:
        runner = Parallel(n_jobs, return_as="generator" if in_order else "generator_unordered")
    except ValueError:  # Some backends can only return all results at once.
        runner = Parallel(n_jobs)
    return report_progress(description, runner(calls), len(jobs))
