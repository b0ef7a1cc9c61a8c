"""The hooks. Each only registers: it returns a mapping from names to classes or to presets."""

from collections.abc import Mapping, Sequence
from typing import Any

import pluggy

PROJECT = "kcml"

hookspec = pluggy.HookspecMarker(PROJECT)
#: Marks a plugin's function as one of the hooks.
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


@hookspec
def kcml_presets() -> Mapping[str, Sequence[Any]]:
    """Return, for each purpose, the registered names to use when the user names none.

    The purposes are ``"classes"``, ``"target"``, ``"pairs"``, ``"triplets"``, ``"quadruplets"`` and
    ``"cautious"``, of which the first method offered is used; ``"compare"``, ``"demo"`` and
    ``"tuning"``, of which all are; and ``"reference_solver"`` and ``"solver_checks"``, for testing.
    """
    raise NotImplementedError
