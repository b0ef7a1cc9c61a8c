"""A file's columns, before any is given a meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kcml_framework.cli.tables.cells import folded
from kcml_framework.cli.tables.errors import TableError, counted, listed, quoted


def default_name(column: int) -> str:
    """The name of a column that has none."""
    return f"column {column + 1}"


@dataclass
class Table:
    """Columns of text cells or, from an array file, of numbers."""

    source: str
    names: list[str]
    columns: list[Sequence[str] | NDArray[Any]]
    lines: Sequence[int]
    has_header: bool
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    labels: NDArray[Any] | None = None
    n_train: int = 0

    @property
    def is_array(self) -> bool:
        """Whether the table came from an .npy or .npz file."""
        return isinstance(self.columns[0], np.ndarray)

    def cells(self, column: int) -> Sequence[str]:
        """A column as text."""
        values = self.columns[column]
        if isinstance(values, np.ndarray):
            return [str(value) for value in values.tolist()]
        return values

    def title(self, column: int) -> str:
        """A column as messages name it."""
        name = default_name(column)
        return name if self.names[column] == name else f"{name} ({quoted(self.names[column])})"

    def where(self, row: int, column: int) -> str:
        """A cell as messages name it."""
        unit = "row" if self.separator is None else "line"
        return f"{self.source}, {unit} {self.lines[row]}, {self.title(column)}"

    def named(self, name: str) -> int | None:
        """The column with this name, disregarding case, spaces and underscores if need be."""
        if name in self.names:
            return self.names.index(name)
        for simplify in (folded, _letters):
            wanted = simplify(name)
            found = [index for index, own in enumerate(self.names) if simplify(own) == wanted]
            if len(found) > 1:
                raise TableError(
                    f"{self.source}: {quoted(name)} could be any of "
                    f"{listed(self.names[index] for index in found)}. Spell the name exactly."
                )
            if found:
                return found[0]
        return None

    def find(self, reference: str, flag: str) -> int:
        """The column given by a name, a number counted from 1, ``first`` or ``last``."""
        width = len(self.names)
        if (column := self.named(reference)) is not None:
            return column
        positions = {str(index + 1): index for index in range(width)}
        positions |= {"first": 0, "last": width - 1}
        if folded(reference) in positions:
            return positions[folded(reference)]
        if self.has_header:
            nearest = get_close_matches(reference, self.names, n=1)
            known = f"Its columns are {listed(self.names)}."
            known += f" Did you mean {quoted(nearest[0])}?" if nearest else ""
        else:
            known = f"It has {counted(width, 'column')} and no header (--header says it has one)."
        raise TableError(
            f"{self.source} has no column {quoted(reference)} for {flag}. {known} "
            f"Give a name, a number from 1 to {width} (counted from 1), first or last."
        )

    def find_all(self, references: Sequence[str], flag: str) -> set[int]:
        """The columns given by several references."""
        return {self.find(reference, flag) for reference in references}


def _letters(name: str) -> str:
    return folded(name).replace("_", "").replace(" ", "")
