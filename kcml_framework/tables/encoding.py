"""How a table's columns became features, in a form that a model file can keep."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from kcml_framework.tables.dates import ORDERS
from kcml_framework.tables.errors import TableError
from kcml_framework.tables.table import default_name

FORMAT_VERSION = 2
FEATURE_ROLES = ("number", "date", "category")
#: The options that a model remembers, and their types.
REMEMBERED = dict.fromkeys(("delimiter", "decimal", "encoding", "sheet"), str)
REMEMBERED |= {"header": bool, "skip_rows": int}  # type: ignore[dict-item]


@dataclass(frozen=True)
class Column:
    """One column of the training file. ``fill`` has a value per feature, or is empty.

    The category ``""`` stands for a gap, if the training column had any.
    """

    name: str
    role: str
    categories: tuple[str, ...] = ()
    fill: tuple[float, ...] = ()
    #: Whether categories or labels that differ only in letter case or the like are kept apart.
    exact: bool = False
    #: For dates such as 03/04/2020: ``"dmy"`` or ``"mdy"``.
    date_order: str = ""

    @property
    def indicated(self) -> tuple[str, ...]:
        """The categories that get a 0/1 feature; of two categories, only the second does."""
        return self.categories[1:] if len(self.categories) == 2 else self.categories

    @property
    def feature_names(self) -> list[str]:
        """The names of the features that this column gives."""
        return [f"{self.name}={category or '(gap)'}" for category in self.indicated] or [self.name]


@dataclass(frozen=True)
class Encoding:
    """Every column of the training file, in order, and what was done with it."""

    columns: tuple[Column, ...]
    named: bool
    missing: tuple[str, ...] = ()
    #: The options that the training file was read with, and the digest by which it is known again.
    reading: dict[str, Any] = field(default_factory=dict)
    digest: str = ""

    @classmethod
    def numeric(cls, columns: int | Iterable[object]) -> Self:
        """The encoding of plain numbers, given their names or their count. It fills no gaps."""
        names = map(default_name, range(columns)) if isinstance(columns, int) else columns
        return cls(tuple(Column(str(name), "number") for name in names), names is columns)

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
        columns = [{key: value for key, value in _plain(c).items() if value} for c in self.columns]
        return {"version": FORMAT_VERSION, **_plain(self), "columns": columns}

    @classmethod
    def from_dict(cls, stored: Any) -> Self:
        """Rebuild an encoding from :meth:`to_dict`, refusing anything else."""
        try:
            if (version := (fields := _tupled(stored)).pop("version")) <= FORMAT_VERSION:
                fields["columns"] = tuple(Column(**_tupled(each)) for each in fields["columns"])
                if (encoding := cls(**fields))._is_sound():
                    return encoding
        except (AttributeError, KeyError, TypeError):
            version = 0
        if version > FORMAT_VERSION:
            raise TableError(
                f"The model's columns are in the newer format {version}. Upgrade kcml."
            )
        raise TableError("The model's description of its columns is damaged. Fit the model again.")

    def _is_sound(self) -> bool:
        words = [*self.missing, *(word for c in self.columns for word in (c.name, *c.categories))]
        checks = [type(self.named) is bool, self.features, *(type(word) is str for word in words)]
        checks += [type(value) is REMEMBERED[name] for name, value in self.reading.items()]
        checks += [len({column.name for column in self.columns}) == len(self.columns)]
        for each in self.columns:
            checks += [each.role in (*FEATURE_ROLES, "label", "id", "ignored")]
            checks += [each.date_order in ("", *ORDERS)]
            checks += [bool(each.categories) == (each.role == "category")]
            checks += [len(set(each.categories)) == len(each.categories)]
            checks += [
                len(each.fill) in (0, len(each.feature_names)),
                math.isfinite(sum(each.fill)),
            ]
        return all(checks)


def _plain(record: object) -> dict[str, Any]:
    return {key: list(each) if type(each) is tuple else each for key, each in vars(record).items()}


def _tupled(stored: Any) -> dict[str, Any]:
    return {key: tuple(each) if type(each) is list else each for key, each in stored.items()}
