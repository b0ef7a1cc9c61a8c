"""KCML: distance metric learning as one model, ``r(M) + C Σ w loss(score, target)``.

The methods and their parts are in ``kcml_plugins``. What only a plugin's author needs is in
:mod:`kcml_framework.extend`.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from kcml_framework.migrations import MovedModules

if TYPE_CHECKING:
    from kcml_framework.public import *  # noqa: F403

sys.meta_path.append(MovedModules())


def __getattr__(name: str) -> Any:
    """Load a name on first use, so that ``kcml --help`` need not wait for scikit-learn."""
    if name.isidentifier() and name[0] != "_" and find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    public = import_module(f"{__name__}.public")
    if name not in ("__all__", *public.__all__):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, getattr(public, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__getattr__("__all__")})
