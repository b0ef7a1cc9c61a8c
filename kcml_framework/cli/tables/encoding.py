"""How a table's columns became features, in a form that a model file can keep."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from kcml_framework.cli.tables.errors import TableError
from kcml_framework.cli.tables.table import default_name

FORMAT_VERSION = 1
FEATURE_ROLES = ("number", "category")
ROLES = (*FEATURE_ROLES, "label", "id", "ignored")


@dataclass(frozen=True)
class Column:
    """One column of the training file. ``fill`` has a value per feature, or is empty."""

    name: str
    role: str
    categories: tuple[str, ...] = ()
    fill: tuple[float, ...] = ()

    @property
    def indicated(self) -> tuple[str, ...]:
        """The categories that get a 0/1 feature; of just two, the second says it all."""
        return self.categories[1:] if len(self.categories) == 2 else self.categories

    @property
    def feature_names(self) -> list[str]:
        """The names of the features that this column gives."""
        if self.role == "number":
            return [self.name]
        return [f"{self.name}={category}" for category in self.indicated]


@dataclass(frozen=True)
class Encoding:
    """Every column of the training file, in order, and what was done with it."""

    columns: tuple[Column, ...]
    named: bool
    missing: tuple[str, ...] = ()

    @classmethod
    def numeric(cls, columns: int | Iterable[object]) -> Self:
        """The encoding of plain numbers, given their names or their count. It fills no gaps."""
        if isinstance(columns, Iterable):
            return cls(tuple(Column(str(name), "number") for name in columns), named=True)
        names = map(default_name, range(columns))
        return cls(tuple(Column(name, "number") for name in names), named=False)

    @property
    def features(self) -> list[Column]:
        """The columns that give features."""
        return [column for column in self.columns if column.role in FEATURE_ROLES]

    @property
    def feature_names(self) -> list[str]:
        """A name for each column of X."""
        return [name for column in self.features for name in column.feature_names]

    def name_of(self, role: str) -> str | None:
        """The name of the ``label`` or ``id`` column, if there was one."""
        return next((column.name for column in self.columns if column.role == role), None)

    def to_dict(self) -> dict[str, Any]:
        """The encoding as plain JSON values."""
        return {
            "version": FORMAT_VERSION,
            "named": self.named,
            "missing": list(self.missing),
            "columns": [
                {"name": column.name, "role": column.role}
                | ({"categories": list(column.categories)} if column.categories else {})
                | ({"fill": list(column.fill)} if column.fill else {})
                for column in self.columns
            ],
        }

    @classmethod
    def from_dict(cls, stored: Any) -> Self:
        """Rebuild an encoding from :meth:`to_dict`, refusing anything else."""
        _require(isinstance(stored, dict), "it is not an object")
        version = stored.get("version")
        _require(type(version) is int and version >= 1, "it has no version")
        if version > FORMAT_VERSION:
            raise TableError(
                f"The model describes its columns in format {version}, and this release reads "
                f"format {FORMAT_VERSION}. Upgrade kcml."
            )
        _require(isinstance(stored.get("named"), bool), "'named' is not true or false")
        columns = tuple(map(_column, _list_of(stored, "columns", dict)))
        encoding = cls(columns, stored["named"], _list_of(stored, "missing", str))
        _require(bool(encoding.features), "it has no features")
        _require(len({column.name for column in columns}) == len(columns), "a name is repeated")
        return encoding


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise TableError(
            f"The model's description of its columns is damaged: {fault}. Fit the model again."
        )


def _list_of(stored: dict[str, Any], key: str, *types: type) -> tuple[Any, ...]:
    values = stored.get(key, [])
    valid = isinstance(values, list) and all(type(value) in types for value in values)
    _require(valid, f"{key!r} is not a list of {types[0].__name__}")
    return tuple(values)


def _column(stored: dict[str, Any]) -> Column:
    _require(isinstance(stored.get("name"), str), "a column has no name")
    name = stored["name"]
    _require(stored.get("role") in ROLES, f"{name!r} has no known role")
    categories, fill = _list_of(stored, "categories", str), _list_of(stored, "fill", float, int)
    column = Column(name, stored["role"], categories, fill)
    valid = bool(categories) == (column.role == "category")
    _require(valid and len(set(categories)) == len(categories), f"{name!r} has wrong categories")
    valid = len(fill) in (0, len(column.feature_names)) and all(map(math.isfinite, fill))
    _require(valid, f"{name!r} has wrong fill values")
    return column
