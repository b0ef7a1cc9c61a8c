"""A file's columns, before any is given a meaning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from numpy.typing import NDArray

from kcml_framework.tables.cells import Text, folded, name_key
from kcml_framework.tables.errors import NoSuchColumnError, TableError, listed, quoted


def default_name(column: int) -> str:
    """The name of a column that has none."""
    return f"column {column + 1}"


@dataclass
class Table:
    """Columns, each of text or of numbers with NaN in the gaps."""

    source: str
    names: list[str]
    columns: list[Text | NDArray[Any]]
    lines: Sequence[int]
    has_header: bool
    notes: list[str] = field(default_factory=list)
    #: The separator of a text file, and the decimal marks that its first lines show.
    separator: str | None = None
    marks: set[str] = field(default_factory=set)
    #: Reads a column of fractions again, as it is spelled in the file.
    reread: Callable[[int], Text] | None = None
    #: A format that holds only features may have labels beside them, and has no IDs.
    is_array: bool = False
    labels: NDArray[Any] | None = None
    n_train: int = 0

    def __post_init__(self) -> None:
        given, self.names = self.names, []
        for column, base in enumerate(given):
            name, copy = (base := base or default_name(column)), 1
            while name in self.names:
                name = f"{base} ({(copy := copy + 1)})"
            if copy > 1:
                self.notes.append(f"Column {column + 1} repeats a name, so it is {quoted(name)}.")
            self.names.append(name)

    def text(self, column: int) -> Text:
        """A column as text."""
        if isinstance(values := self.columns[column], Text):
            return values
        return self.reread(column) if self.reread and values.dtype.kind == "f" else Text.of(values)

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
        for simplify in (folded, name_key):
            found = [own for own in self.names if simplify(own) == simplify(name)]
            if len(found) > 1:
                fault = f"{quoted(name)} could be any of {listed(found)}"
                raise TableError(f"{self.source}: {fault}. Spell the name exactly.")
            if found:
                return self.names.index(found[0])
        return None

    def find(self, reference: str, flag: str) -> int:
        """The column given by a name, a number counted from 1, ``first`` or ``last``."""
        width = len(self.names)
        places = {str(index + 1): index for index in range(width)} | {"first": 0, "last": width - 1}
        for column in (self.named(reference), places.get(folded(reference))):
            if column is not None:
                return column
        known = "It has no header (--header says it has one)."
        if self.has_header:
            nearest = (f" Did you mean {n!r}?" for n in get_close_matches(reference, self.names, 1))
            known = f"Its columns are {listed(self.names)}.{''.join(nearest)}"
        raise NoSuchColumnError(
            f"{self.source} has no column {quoted(reference)} for {flag}. {known} "
            f"Give a name, a number from 1 to {width} (counted from 1), first or last."
        )

    def find_all(self, references: Sequence[str], flag: str) -> set[int]:
        """The columns given by several references."""
        return {self.find(reference, flag) for reference in references}
