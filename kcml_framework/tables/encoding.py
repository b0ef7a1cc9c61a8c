"""How a table's columns became features, in a form that a model file can keep."""

import math
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from kcml_framework.support.objects import as_json, tupled
from kcml_framework.support.types import Indices, Mask
from kcml_framework.tables.dates import ORDERS
from kcml_framework.tables.errors import TableError
from kcml_framework.tables.table import default_name

FORMAT_VERSION = 4
FEATURE_ROLES = ("number", "date", "category", "text")
_OTHER_ROLES = ("label", "id", "group", "weight", "ignored")
#: The runs of letters in a text are told apart by hashes below this.
N_HASHES = 2**20
#: The name of one of a text's features.
TEXT_FEATURE = re.compile(r".+#\d+")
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
    #: What a number's cells may have beside it, such as ``$``.
    unit: str = ""
    #: For dates: the last of the hundred years that years of two digits stand for.
    last_year: int = 0
    #: For text: its number of features; the hashes of its commoner runs of letters, and the number
    #: of training texts that had each; and the number of all. Without those, runs count alike.
    width: int = 256
    runs: tuple[int, ...] = ()
    run_counts: tuple[int, ...] = ()
    n_texts: int = 0

    @cached_property
    def levels(self) -> tuple[str, ...]:
        """The categories and then the pool of the others, as features and notes name them."""
        return *(name or "(gap)" for name in self.categories), *["(other)"] * self.pooled

    @cached_property
    def indicated(self) -> tuple[str, ...]:
        """The levels that get a 0/1 feature; of two, only the second does."""
        return self.levels[1:] if len(self.levels) == 2 else self.levels

    @cached_property
    def feature_names(self) -> list[str]:
        """The names of this column's plain features."""
        if self.role == "text":
            return [f"{self.name}#{number + 1}" for number in range(self.width)]
        return [f"{self.name}={level}" for level in self.indicated] or [self.name]

    @cached_property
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
    #: The name of the feature whose latest rows are also held out, if there is one.
    time: str = ""

    @classmethod
    def numeric(cls, columns: int | Iterable[object]) -> Self:
        """The encoding of plain numbers, given their names or their count. It fills no gaps."""
        names = map(default_name, range(columns)) if isinstance(columns, int) else columns
        return cls(tuple(Column(str(name), "number") for name in names), names is columns)

    @cached_property
    def features(self) -> list[Column]:
        """The columns that give features."""
        return [column for column in self.columns if column.role in FEATURE_ROLES]

    @cached_property
    def feature_names(self) -> list[str]:
        """A name for each column of X: every column's plain features, and then the derived ones."""
        plain = [name for column in self.features for name in column.feature_names]
        return plain + [name for column in self.features for name in column.derived_names]

    @cached_property
    def widths(self) -> list[int]:
        """The number of plain features that each of ``features`` gives."""
        return [len(column.feature_names) for column in self.features]

    @cached_property
    def owners(self) -> Indices:
        """For each column of X, the place in ``features`` of the column that it comes from."""
        derived = [len(column.derived_names) for column in self.features]
        return np.repeat(np.tile(np.arange(len(derived)), 2), self.widths + derived)

    @cached_property
    def plain(self) -> Mask:
        """Which columns of X are not ramps."""
        marks = [c.marks_gaps and not n for c in self.features for n in range(len(c.derived_names))]
        return np.array([True] * sum(self.widths) + marks)

    def name_of(self, role: str) -> str | None:
        """The name of the ``label``, ``id``, ``group`` or ``weight`` column, if there was one."""
        return next((column.name for column in self.columns if column.role == role), None)

    def to_dict(self) -> dict[str, Any]:
        """The encoding as plain JSON values."""
        stored = as_json(asdict(self))
        usual = as_json(asdict(Column("", "")))
        columns = [{key: c[key] for key in c if c[key] != usual[key]} for c in stored["columns"]]
        return {"version": FORMAT_VERSION, **stored, "columns": columns}

    @classmethod
    def from_dict(cls, stored: Any) -> Self:
        """Rebuild an encoding from :meth:`to_dict`, refusing anything else."""
        try:
            given = tupled(stored)
            version = given.pop("version")
            if version <= FORMAT_VERSION:
                given["columns"] = tuple(Column(**tupled(each)) for each in given["columns"])
                encoding = cls(**given)
                if encoding._is_sound():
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
        checks = [
            type(self.named) is bool,
            self.features,
            *(type(word) is str for word in words),
            *(type(value) is REMEMBERED[name] for name, value in self.reading.items()),
            len({column.name for column in self.columns}) == len(self.columns),
            self.time in ("", *(c.name for c in self.features if not c.categories)),
        ]
        for each in self.columns:
            sizes = each.last_year, each.width - 1, each.n_texts, *each.runs, *each.run_counts
            checks += [
                *(type(size) is int and size >= 0 for size in sizes),
                max((each.width, *each.runs)) < N_HASHES,
                type(each.unit) is str,
                len(each.runs) == len(each.run_counts),
                each.role in FEATURE_ROLES + _OTHER_ROLES,
                each.date_order in ("", *ORDERS),
                bool(each.categories) == (each.role == "category"),
                not each.pooled or each.role == "category",
                not each.derived_names or each.role in ("number", "date"),
                *(-math.inf < low < high < math.inf for low, high in pairwise(each.knots)),
                len(set(each.categories)) == len(each.categories),
                len(each.fill) in (0, len(each.feature_names)),
                math.isfinite(sum(each.fill)),
            ]
        return all(checks)
