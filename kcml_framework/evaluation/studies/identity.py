"""What a fold's result depends on, so that a saved one is used again only while it surely holds.

A library is known by its source files. The user's own code may have changed since its file was
read, or have no file, so it is known by what is in memory: its instructions, and every value that
they can reach.
"""

import dis
import functools
import hashlib
import importlib
import inspect
import pickle
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import scipy

from kcml_framework.registry import KINDS, preset, registered

_OWN_PACKAGES = ("kcml_framework", "kcml_plugins")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


class Identity(pickle.Pickler):
    """Pickles a value into a digest, with the code of its classes and functions."""

    def __init__(self) -> None:
        self._digest = hashlib.sha256()
        super().__init__(SimpleNamespace(write=self._digest.update))
        #: The version of each package that the value's code comes from.
        self.versions = {name: version(name) for name in ("kcml", "scikit-learn")}
        self._registered = [registered(kind) for kind in KINDS]
        self._seen: dict[int, tuple[int, object]] = {}

    def of(self, value: object) -> bytes | None:
        """Return what changes whenever the value or its code does; None if that is not sure."""
        with suppress(Exception):  # It holds an open file, say, or imports what is not there.
            # Whatever a fit may choose by itself counts too.
            self.dump([value, *registered("solver"), *preset("tuning"), sys.version, np, scipy])
            return self._digest.digest()
        return None

    def persistent_id(self, value: Any) -> object:
        """Return what to pickle in a value's place, or None for the value itself."""
        if type(value) is str:
            entries = [named[value] for named in self._registered if value in named]
            for entry in entries:
                self._note_version(entry.source)
            return value.encode(), [entry.part for entry in entries]
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if type(value) is tuple:  # Which equal ones are one object depends on the compiler.
            return list(value)
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, staticmethod | classmethod) or hasattr(type(value), "cache_info"):
            return [value.__wrapped__]
        if not isinstance(value, type | FunctionType | ModuleType | CodeType):
            return None
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        return self._contents(value)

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
