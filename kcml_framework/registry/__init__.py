"""Where parts and methods are registered and found, and how a solver is chosen."""

from kcml_framework.registry.choice import choose_solver
from kcml_framework.registry.discovery import (
    KINDS,
    Entry,
    PluginWarning,
    advised,
    carrying_plugins,
    name_of,
    preset,
    register,
    registered,
    resolve,
    unregister,
)
from kcml_framework.registry.hooks import hookimpl

__all__ = [
    "KINDS",
    "Entry",
    "PluginWarning",
    "advised",
    "carrying_plugins",
    "choose_solver",
    "hookimpl",
    "name_of",
    "preset",
    "register",
    "registered",
    "resolve",
    "unregister",
]
