"""How a table's columns became features, in a form that a model file can keep."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

import numpy as np

from kcml_framework.support.types import Indices
from kcml_framework.tables.dates import ORDERS
from kcml_framework.tables.errors import TableError
from kcml_framework.tables.table import default_name

FORMAT_VERSION = 3
FEATURE_ROLES = ("number", "date", "category", "text")
#: The features that the character n-grams of one column are hashed into.
TEXT_WIDTH = 256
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
    #: Whether every value but the ``categories`` counts as one more category.
    pooled: bool = False
    #: Whether a number's gaps have a 0/1 feature.
    marks_gaps: bool = False
    #: A number has a ramp from each of these values to the next, so that M can bend its axis.
    knots: tuple[float, ...] = ()

    @property
    def levels(self) -> tuple[str, ...]:
        """The categories and then the pool of the others, as features and notes name them."""
        return *(name or "(gap)" for name in self.categories), *["(other)"] * self.pooled

    @property
    def indicated(self) -> tuple[str, ...]:
        """The levels that get a 0/1 feature; of two, only the second does."""
        return self.levels[1:] if len(self.levels) == 2 else self.levels

    @property
    def feature_names(self) -> list[str]:
        """The names of this column's plain features."""
        if self.role == "text":
            return [f"{self.name}#{number + 1}" for number in range(TEXT_WIDTH)]
        return [f"{self.name}={level}" for level in self.indicated] or [self.name]

    @property
    def derived_names(self) -> list[str]:
        """The names of the features that are derived from a number: its gaps, and its ramps."""
        ramps = [
            f"{self.name} from {low:.10g} to {high:.10g}" for low, high in pairwise(self.knots)
        ]
        return [f"{self.name}=(gap)"] * self.marks_gaps + ramps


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
        """A name for each column of X: every column's plain features, and then the derived ones."""
        plain = [name for column in self.features for name in column.feature_names]
        return plain + [name for column in self.features for name in column.derived_names]

    @property
    def widths(self) -> list[int]:
        """The number of plain features that each of ``features`` gives."""
        return [len(column.feature_names) for column in self.features]

    @property
    def owners(self) -> Indices:
        """For each column of X, the place in ``features`` of the column that it comes from."""
        derived = [len(column.derived_names) for column in self.features]
        return np.repeat(np.tile(np.arange(len(derived)), 2), self.widths + derived)

    def name_of(self, role: str) -> str | None:
        """The name of the ``label``, ``id`` or ``weight`` column, if there was one."""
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
        except (AttributeError, KeyError, TypeError, ValueError):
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
            checks += [each.role in (*FEATURE_ROLES, "label", "id", "weight", "ignored")]
            checks += [each.date_order in ("", *ORDERS)]
            checks += [bool(each.categories) == (each.role == "category")]
            checks += [not each.pooled or each.role == "category"]
            checks += [not each.derived_names or each.role in ("number", "date")]
            checks += [-math.inf < low < high < math.inf for low, high in pairwise(each.knots)]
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
