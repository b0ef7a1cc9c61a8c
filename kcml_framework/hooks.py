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
def kcml_reducers() -> Mapping[str, type]:
    """Return subclasses of ``Reducer`` by name."""
    raise NotImplementedError


@hookspec
def kcml_miners() -> Mapping[str, type]:
    """Return subclasses of ``Miner`` by name."""
    raise NotImplementedError


@hookspec
def kcml_spaces() -> Mapping[str, type]:
    """Return subclasses of ``SpaceFactory`` by name."""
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

    The first method offered is used for ``"classes"``, ``"target"``, ``"search"``, ``"pairs"``,
    ``"triplets"``, ``"quadruplets"``, ``"published_pairs"``, ``"published_triplets"``,
    ``"cautious"``, ``"predictor_weights"`` and ``"predictor_directions"``. All are used for
    ``"compare"``, ``"compare_target"``, ``"compare_constraints"``, ``"demo"`` and ``"tuning"``.
    ``"classes_lists"`` and ``"target_lists"`` name the miner for a list loss.
    ``"reference_solver"`` and ``"solver_checks"`` are for testing.
    """
    raise NotImplementedError
