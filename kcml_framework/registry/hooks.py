"""The five hooks. Each only registers: it returns a mapping from name to class."""

from collections.abc import Mapping

import pluggy

PROJECT = "kcml"

hookspec = pluggy.HookspecMarker(PROJECT)
#: Marks a plugin's function as one of the five hooks.
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def kcml_regularizers() -> Mapping[str, type]:
    """Return subclasses of ``Regularizer`` by name."""
    raise NotImplementedError


@hookspec
def kcml_losses() -> Mapping[str, type]:
    """Return subclasses of ``Loss`` by name."""
    raise NotImplementedError


@hookspec
def kcml_miners() -> Mapping[str, type]:
    """Return subclasses of ``Miner`` by name."""
    raise NotImplementedError


@hookspec
def kcml_solvers() -> Mapping[str, type]:
    """Return subclasses of ``Solver`` by name."""
    raise NotImplementedError


@hookspec
def kcml_methods() -> Mapping[str, type]:
    """Return scikit-learn transformers, usually subclasses of ``Method``, by name."""
    raise NotImplementedError
