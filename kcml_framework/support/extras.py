"""Importing the libraries that the base install leaves out."""

import importlib
from typing import Any


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import ``module``, or name the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {module}, which is not installed. "
            f'In a clone of KCML, run: pip install ".[{extra}]"',
            name=module,
        ) from error
