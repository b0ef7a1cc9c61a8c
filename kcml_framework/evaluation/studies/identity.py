"""What a fold's result depends on, so that a saved one is used again only while it still holds."""

import inspect
import sys
from collections.abc import Mapping
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from types import CodeType

import joblib

from kcml_framework.learning.method import Method
from kcml_framework.registry import KINDS, registered, resolve

# The code of these is known by their versions alone.
_DISTRIBUTIONS = {
    "kcml_framework": "kcml",
    "kcml_plugins": "kcml",
    "sklearn": "scikit-learn",
    "numpy": "numpy",
}


class Identity:
    """Describes estimators, parts and functions by their settings, code and packages' versions."""

    def __init__(self) -> None:
        #: The version of each package that anything described so far came from.
        self.versions = {name: version(name) for name in ("kcml", "scikit-learn")}
        self._sources = {
            entry.part: entry.source for kind in KINDS for entry in registered(kind).values()
        }
        self._open: set[int] = set()

    def of(self, value: object, kind: str = "") -> object:
        """Return plain values that change whenever this does. ``kind`` says what a name is of."""
        if id(value) in self._open:
            return "itself"
        self._open.add(id(value))
        try:
            return self._described(value, kind)
        finally:
            self._open.remove(id(value))

    def _described(self, value: object, kind: str) -> object:
        kind = kind.rpartition("__")[2]
        kind = kind if kind in KINDS else kind.removesuffix("s")
        if isinstance(value, str) and kind in KINDS and value in registered(kind):
            return self.of(resolve(kind, value))
        if isinstance(value, Mapping):
            return sorted((str(name), self.of(each, str(name))) for name, each in value.items())
        if isinstance(value, list | tuple):
            return [self.of(each, kind) for each in value]
        if inspect.isclass(value):
            return [self._code_of(base) for base in value.__mro__]
        if inspect.isfunction(value):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            constants = [each for each in cells if not isinstance(each, list | dict | set)]
            return self._code_of(value), self.of([value.__defaults__, constants])
        if isinstance(value, partial):
            return self.of([value.func, value.args, value.keywords])
        if hasattr(value, "get_params"):
            parts = vars(value.recipe()) if isinstance(value, Method) else None
            return self.of([type(value), value.get_params(deep=False), parts])
        if hasattr(value, "__dict__") and not inspect.ismodule(value):
            return self.of([type(value), vars(value)])
        return (
            repr(value)
            if value is None or isinstance(value, str | int | float)
            else joblib.hash(value)
        )

    def _code_of(self, thing: object) -> object:
        """Return a class's or a function's name and version and, if it is the user's, its code."""
        module = str(thing.__module__)
        package, name = module.partition(".")[0], getattr(thing, "__qualname__", "")
        if package in sys.stdlib_module_names:
            return name
        source = _DISTRIBUTIONS.get(package) or self._sources.get(thing, package)  # type: ignore[call-overload]
        try:
            found = version(source)
        except PackageNotFoundError:
            found = str(getattr(sys.modules.get(package), "__version__", ""))
        self.versions |= {source: found} if found else {}
        members = list(vars(thing).values()) if inspect.isclass(thing) else [thing]
        functions = (getattr(each, "fget", getattr(each, "__func__", each)) for each in members)
        code = [_bytecode(each.__code__) for each in functions if inspect.isfunction(each)]
        return name, found, [] if package in _DISTRIBUTIONS else code


def _bytecode(code: CodeType) -> object:
    """Return what a function does, without where in its file it stands."""
    constants = [
        _bytecode(each)
        if isinstance(each, CodeType)
        else repr(sorted(map(repr, each)) if isinstance(each, frozenset) else each)
        for each in code.co_consts
    ]
    return code.co_code.hex(), code.co_names, constants
