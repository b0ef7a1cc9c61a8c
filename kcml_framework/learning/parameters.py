"""The decorator that gives an estimator its ``__init__`` and a whole docstring."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, dataclass_transform

from kcml_framework.support.types import Item

_HEADING = re.compile(r"^(\w+)\n-{3,}\n", re.MULTILINE)
# An entry is a line at the margin that has a colon or only names, and the indented lines below it.
_ENTRY = re.compile(r"^(\w+(?:, \w+)*)( : .*)?$((?:\n+ {4}.*)*)", re.MULTILINE)


@dataclass_transform(eq_default=False)
def parameters(cls: type[Item]) -> type[Item]:
    """Write an estimator's ``__init__`` from its annotated fields and those it inherits.

    Its docstring gains the Parameters and Attributes that its bases describe and, if it has none of
    its own, their Examples under its own name. Each parameter gains its default. A class attribute
    ``fixed_parameters`` gives the values of inherited parameters that the estimator does not take.
    """
    cls._own_docstring = cls.__doc__ or ""  # type: ignore[attr-defined]
    for name, value in vars(cls).get("fixed_parameters", {}).items():
        cls.__annotations__[name] = ClassVar
        setattr(cls, name, value)
    dataclass(eq=False, repr=False)(cls)
    # The docstring gives the types, so ``help`` shows only names and defaults.
    cls.__init__.__annotations__ = {}
    documented = [base for base in cls.__mro__ if base.__module__.split(".")[0] != "sklearn"]
    lineage = {base: _sections(base) for base in documented[:-1]}
    own = lineage[cls]
    declared = inspect.signature(cls).parameters
    entries = _entries(lineage, "Parameters")
    described = (_with_default(entries[name], declared) for name in declared if name in entries)
    sections = {"Parameters": "\n".join(described)}
    sections["Attributes"] = "\n".join(_entries(lineage, "Attributes").values())
    sections |= {title: text for title, text in own.items() if title and title not in sections}
    for base, inherited in lineage.items():
        if "Examples" in inherited:
            example = re.sub(rf"\b{base.__name__}\(", f"{cls.__name__}(", inherited["Examples"])
            sections.setdefault("Examples", example)
    parts = (f"{title}\n{'-' * len(title)}\n{text}" for title, text in sections.items() if text)
    # A sentence that follows the entries would be lost with them.
    notes = (_ENTRY.sub("", own.get(title, "")).strip() for title in ("Parameters", "Attributes"))
    cls.__doc__ = "\n\n".join(filter(None, [own[""], *notes, *parts])) + "\n"
    return cls


def _sections(cls: type) -> dict[str, str]:
    text = inspect.cleandoc(vars(cls).get("_own_docstring", cls.__doc__) or "")
    pieces = ["", *_HEADING.split(text)]
    return dict(zip(pieces[::2], map(str.strip, pieces[1::2]), strict=True))


def _entries(lineage: dict[type, dict[str, str]], title: str) -> dict[str, str]:
    """Return the entry of each name, from the nearest class that has one, under its first name."""
    entries: dict[str, str] = {}
    for sections in lineage.values():
        for entry in _ENTRY.finditer(sections.get(title, "")):
            entries.setdefault(entry[1].split(", ")[0], entry[0])
    return entries


def _with_default(entry: str, declared: Mapping[str, inspect.Parameter]) -> str:
    """End the entry's first line with the default of each parameter that it names."""
    head, _, text = entry.partition("\n")
    values = [declared[name].default for name in head.split(" : ")[0].split(", ")]
    shown = dict.fromkeys(repr(each) for each in values if each is not inspect.Parameter.empty)
    default = f", default={' and '.join(shown)}".replace("'", '"') if shown else ""
    return f"{head.removesuffix(', optional')}{default}\n{text}"
