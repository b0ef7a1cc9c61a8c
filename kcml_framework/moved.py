"""Modules that a release had and this one does not. Pickles and programs still name them."""

import importlib
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

#: Each old module of ``kcml_framework``, and those that now hold its names.
_HOMES = {
    "learning.decision": ["metric.decision"],
    "learning.metric": ["metric.metric"],
}


class MovedModules(MetaPathFinder, Loader):
    """Imports an old module as the names of its new homes."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        return ModuleSpec(name, self) if package == __package__ and old in _HOMES else None

    def exec_module(self, module: ModuleType) -> None:
        for home in _HOMES[module.__name__.partition(".")[2]]:
            names = vars(importlib.import_module(f"{__package__}.{home}"))
            vars(module).update({name: names[name] for name in names if name[0] != "_"})
