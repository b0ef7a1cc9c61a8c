"""What a fold's result depends on, so that a saved one is used again only while it surely holds.

A library is known by its source files. The user's own code may have changed since its file was
read, or have no file, so it is known by what is in memory: its instructions, and every value that
they can reach.
"""

import copyreg
import dis
import functools
import hashlib
import importlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib
import numpy as np
import scipy

from kcml_framework.registry import KINDS, preset, registered

_OWN_PACKAGES = ("kcml_framework", "kcml_plugins")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


class Identity:
    """Describes a value as pickle would, but follows its classes and functions too."""

    def __init__(self) -> None:
        #: The version of each package that the value's code comes from.
        self.versions = {name: version(name) for name in ("kcml", "scikit-learn")}
        self._registered = [registered(kind) for kind in KINDS]
        self._seen: dict[int, tuple[int, object]] = {}

    def of(self, value: object) -> str | None:
        """Return what changes whenever the value or its code does; None if that is not sure."""
        # Whatever a fit may choose by itself counts too.
        chosen = [*registered("solver"), *preset("tuning"), sys.version, np, scipy]
        try:
            return repr(self._described([value, chosen]))
        except Exception:  # It holds an open file, say, or imports what is not there.
            return None

    def _described(self, value: Any) -> object:
        if type(value) is str:
            entries = [named[value] for named in self._registered if value in named]
            for entry in entries:
                self._note_version(entry.source)
            return value, [self._described(entry.part) for entry in entries]
        if value is None or type(value) in (bool, int, float, complex, bytes):
            return value
        if type(value) in (list, tuple):
            return type(value)(map(self._described, value))
        if type(value) is dict:
            return "dict", self._described(list(value.items()))
        if type(value) in (set, frozenset):
            return "set", self._described(sorted(value, key=repr))
        if isinstance(value, np.dtype) or (type(value) is np.ndarray and value.dtype != object):
            return joblib.hash(value)
        if id(value) in self._seen:
            return "again", self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        return self._described(self._parts(value))

    def _parts(self, value: Any) -> list[Any]:
        """Return what an object is made of."""
        if isinstance(value, type | FunctionType | ModuleType | CodeType):
            return self._contents(value)
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, staticmethod | classmethod) or hasattr(type(value), "cache_info"):
            return [value.__wrapped__]
        reduce = copyreg.dispatch_table.get(type(value))
        parts = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(parts, str):
            return [getattr(value, "__module__", None), parts]
        return [list(each) if isinstance(each, Iterator) else each for each in parts]

    def _contents(self, thing: Any) -> list[Any]:
        if isinstance(thing, CodeType):
            steps = dis.get_instructions(thing)
            imported = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
            modules = [importlib.import_module(name) for name in imported]
            return [thing.co_code, thing.co_names, thing.co_varnames, thing.co_consts, modules]
        if isinstance(thing, FunctionType):
            cells = [cell.cell_contents for cell in thing.__closure__ or ()]
            held = [cells, thing.__defaults__, thing.__kwdefaults__]
            if library := self._library(thing.__globals__.get("__name__", "")):
                return [library, thing.__qualname__, thing.__code__.co_firstlineno, held]
            used = sorted(_names_in(thing.__code__) & thing.__globals__.keys())
            return [thing.__code__, held, vars(thing), {n: thing.__globals__[n] for n in used}]
        module = thing.__module__ if isinstance(thing, type) else thing.__name__
        # A class that is made at run time claims to be from the module that made it.
        made = module in ("abc", "types") and not hasattr(sys.modules[module], thing.__name__)
        library = self._library(module)
        if library and not (made and isinstance(thing, type)):
            return [library, getattr(thing, "__qualname__", "")]
        members = {
            name: value
            for name, value in vars(thing).items()
            if inspect.isfunction(value) or not name.startswith(("__", "_abc_"))
        }
        return [thing.__name__, getattr(thing, "__bases__", ()), members]

    def _library(self, module: str) -> tuple[str, bytes] | None:
        """Return a module's name and its package's digest, unless it is the user's own."""
        package = module.partition(".")[0]
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        if package in sys.stdlib_module_names:
            return module, b""
        if package not in _OWN_PACKAGES and _LIBRARY_FOLDERS.isdisjoint(Path(file).parts):
            return None
        self._note_version(package)
        return module, _source_digest(Path(file))

    def _note_version(self, distribution: str) -> None:
        if found := _version(distribution):
            self.versions[distribution] = found


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


@functools.cache
def _version(distribution: str) -> str:
    with suppress(PackageNotFoundError):
        return version(distribution)
    return ""


@functools.cache
def _source_digest(file: Path) -> bytes:
    """Return a digest of a module or, given its ``__init__.py``, of a whole package."""
    files = sorted(file.parent.rglob("*.py")) if file.stem == "__init__" else [file]
    return hashlib.sha1(b"".join(each.read_bytes() for each in files)).digest()
