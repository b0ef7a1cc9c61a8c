"""A file's columns, before any is given a meaning."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from typing import Any, TypeAlias

from numpy.typing import NDArray

from kcml_framework.tables.cells import Text, folded, name_key
from kcml_framework.tables.errors import CellError, NoSuchColumnError, TableError, listed, quoted

#: Text, or numbers with NaN in the gaps.
Cells: TypeAlias = Text | NDArray[Any]


def default_name(column: int) -> str:
    """The name of a column that has none."""
    return f"column {column + 1}"


def distinct_names(given: Sequence[str]) -> list[str]:
    """Name each unnamed column by its place, and number the repeats of a name."""
    names: dict[str, None] = {}
    copies = Counter[str]()
    for column, base in enumerate(given):
        name = base = base or default_name(column)
        while name in names:
            copies[base] += 1
            name = f"{base} ({copies[base] + 1})"
        names[name] = None
    return list(names)


@dataclass
class RawColumn:
    """One column of a file. It is parsed when it is first used, so an unused one cannot fail."""

    name: str
    parse: Callable[[], Cells]
    #: Reads a column of fractions again, as it is spelled in the file.
    spell: Callable[[], Text] | None = None
    #: Whether the file says that it holds categories, though they may look like numbers.
    categorical: bool = False
    #: The name of the column of vectors that this is one dimension of.
    vector: str | None = None

    @classmethod
    def of(cls, name: str, cells: Cells) -> "RawColumn":
        """Return a column that is parsed already."""
        return cls(name, lambda: cells)

    @cached_property
    def cells(self) -> Cells:
        """What :attr:`parse` gives."""
        return self.parse()


@dataclass
class Table:
    """The columns of a file or a DataFrame, and where each row stands in it."""

    source: str
    columns: list[RawColumn]
    lines: Sequence[int]
    has_header: bool
    notes: list[str] = field(default_factory=list)
    #: The separator of a text file, and the decimal marks that its first lines show.
    separator: str | None = None
    marks: set[str] = field(default_factory=set)
    #: A format that holds only features may have labels beside them, and has no IDs.
    is_array: bool = False
    labels: NDArray[Any] | None = None
    #: The ways in which a user may name those labels as if they were a column.
    label_names: tuple[str, ...] = ()
    n_train: int = 0

    def __post_init__(self) -> None:
        self.names = distinct_names([column.name for column in self.columns])
        for place, (column, name) in enumerate(zip(self.columns, self.names, strict=True)):
            if column.name not in (name, ""):
                self.notes.append(f"Column {place + 1} repeats a name, so it is {quoted(name)}.")

    @cached_property
    def vectors(self) -> dict[str, list[int]]:
        """The columns of each vector's dimensions, by its name."""
        found: dict[str, list[int]] = {}
        for place, column in enumerate(self.columns):
            if column.vector is not None:
                found.setdefault(column.vector, []).append(place)
        return found

    def cells(self, column: int) -> Cells:
        """A column as text or as numbers, whichever the file has."""
        try:
            return self.columns[column].cells
        except CellError as error:
            raise TableError(f"{self._row(error.row)}: {error}") from None

    def text(self, column: int) -> Text:
        """A column as text."""
        if isinstance(values := self.cells(column), Text):
            return values
        spell = self.columns[column].spell
        return spell() if spell and values.dtype.kind == "f" else Text.of(values)

    def title(self, column: int) -> str:
        """A column as messages name it."""
        if (vector := self.columns[column].vector) is not None:
            return f"the vector {quoted(vector)}"
        name = default_name(column)
        return name if self.names[column] == name else f"{name} ({quoted(self.names[column])})"

    def where(self, row: int, column: int) -> str:
        """A cell as messages name it."""
        return f"{self._row(row)}, {self.title(column)}"

    def named(self, name: str) -> int | None:
        """The column with this name, disregarding case, spaces and underscores if need be."""
        for simplify, places in self._places.items():
            if len(found := places.get(simplify(name), [])) > 1:
                fault = f"{quoted(name)} could be any of {listed(self.names[n] for n in found)}"
                raise TableError(f"{self.source}: {fault}. Spell the name exactly.")
            if found:
                return found[0]
        return None

    def find(self, reference: str, flag: str) -> int:
        """The column given by a name, a number counted from 1, ``first`` or ``last``."""
        width, word = len(self.names), folded(reference)
        number = int(word) if word.isdecimal() else {"first": 1, "last": width}.get(word, 0)
        if (column := self.named(reference)) is not None or 1 <= number <= width:
            return number - 1 if column is None else column
        known = "It has no header (--header says it has one)."
        if self.has_header:
            nearest = (f" Did you mean {n!r}?" for n in get_close_matches(reference, self.names, 1))
            known = f"Its columns are {listed(self.names)}.{''.join(nearest)}"
        raise NoSuchColumnError(
            f"{self.source} has no column {quoted(reference)} for {flag}. {known} "
            f"Give a name, a number from 1 to {width} (counted from 1), first or last."
        )

    def find_label(self, reference: str | None) -> int | None:
        """The column of labels; None if none is named, or if the file's own labels are."""
        if reference is None or folded(reference) in self.label_names:
            return None
        return self.find(reference, "--label")

    def find_all(self, references: Sequence[str], flag: str) -> set[int]:
        """The columns given by several references. A vector's name gives all its dimensions."""
        vectors = {name_key(name): places for name, places in self.vectors.items()}
        found = (vectors.get(name_key(each)) or [self.find(each, flag)] for each in references)
        return {place for places in found for place in places}

    def _row(self, row: int) -> str:
        return f"{self.source}, {'row' if self.separator is None else 'line'} {self.lines[row]}"

    @cached_property
    def _places(self) -> dict[Callable[[str], str], dict[str, list[int]]]:
        """The columns by each form of their names, from the strictest to the loosest."""
        forms: dict[Callable[[str], str], dict[str, list[int]]]
        forms = {str: {}, folded: {}, name_key: {}}
        for simplify, places in forms.items():
            for place, name in enumerate(self.names):
                places.setdefault(simplify(name), []).append(place)
        return forms
