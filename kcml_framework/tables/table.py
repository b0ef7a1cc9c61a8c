"""A DataFrame with where it came from, before any of its columns is given a meaning."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from kcml_framework.support.checks import did_you_mean
from kcml_framework.support.types import Labels
from kcml_framework.tables.errors import CellError, NoSuchColumnError, TableError, listed, quoted
from kcml_framework.tables.frames import cells_of
from kcml_framework.tables.values import as_text, each, folded, name_key, places_by, tidy
from kcml_framework.tables.vectors import dimensions, vector_width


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


@dataclass(eq=False)
class Table:
    """Columns go by their places in ``names``, where each dimension of a vector has one.

    A column is parsed when it is first used, so an unused one cannot fail.
    """

    frame: Any
    source: str
    has_header: bool
    #: The line of each row, in a text file.
    lines: Sequence[int] = ()
    #: What was decided in reading it, and those of the notes that are warnings.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    #: The separator of a text file, and the decimal marks that its first lines show.
    separator: str | None = None
    marks: set[str] = field(default_factory=set)
    #: Reads one of the frame's columns again, as a text file spells it. Other formats have types
    #: and gaps of their own, so their text is taken as it is.
    spell: Callable[[int], Any] | None = None
    #: Why a column of the frame cannot be used, by its place there.
    faults: dict[int, CellError] = field(default_factory=dict)
    #: A format that holds only features may have labels beside them, and has no IDs.
    is_array: bool = False
    labels: Labels | None = None
    n_train: int = 0
    #: The digest by which a file is known again.
    digest: str = ""

    def __post_init__(self) -> None:
        self.lines = self.lines or range(1, len(self.frame) + 1)
        self._parsed: dict[int, Any] = dict(enumerate(self.frame.values.T) if self.is_array else ())
        self._series = [] if self.is_array else [series for _, series in self.frame.items()]
        self._widths = [vector_width(series) for series in self._series] or [0] * len(self._parsed)
        #: The places of each vector's dimensions, by its name; and that name, by each place.
        self.vectors: dict[str, list[int]] = {}
        self.vector_of: dict[int, str] = {}
        self._origins: list[tuple[int, Any]] = []
        given: list[str] = []
        for origin, (label, width) in enumerate(zip(self.frame.columns, self._widths, strict=True)):
            name = tidy(str(label))
            if width:
                name = name or default_name(origin)
                self.vectors[name] = list(range(len(given), len(given) + width))
                self.vector_of |= dict.fromkeys(self.vectors[name], name)
            given += [f"{name}_{number + 1}" for number in range(width)] or [name]
            self._origins += [(origin, number) for number in range(width) or [...]]
        self.names = distinct_names(given)
        self._places_by = cache(partial(places_by, names=self.names))
        for place, (own, name) in enumerate(zip(given, self.names, strict=True)):
            if own not in (name, ""):
                self.notes.append(f"Column {place + 1} repeats a name, so it is {quoted(name)}.")

    def cells(self, column: int) -> Labels:
        """A column as ``str`` objects, as numbers with NaN in the gaps, or as NumPy's dates."""
        origin, dimension = self._origins[column]
        try:
            if origin in self.faults:
                raise self.faults[origin]
            if origin not in self._parsed:
                series = self._series[origin]
                width = self._widths[origin]
                self._parsed[origin] = dimensions(series, width) if width else cells_of(series)
        except CellError as error:
            name = quoted(self.vector_of.get(column, self.names[column]))
            raise TableError(f"{self._row(error.row)}: {name} {error}") from None
        return self._parsed[origin][dimension]

    def text(self, column: int) -> Labels:
        """A column as ``str`` objects."""
        cells = self.cells(column)
        if cells.dtype == object:
            return cells
        if self.spell and cells.dtype.kind == "f" and column not in self.vector_of:
            return as_text(self.spell(self._origins[column][0]))
        return as_text(self._series[self._origins[column][0]] if cells.dtype.kind == "M" else cells)

    def tidy_text(self, column: int) -> Labels:
        """The same, without stray spaces."""
        return each(self.text(column), tidy)

    def is_categorical(self, column: int) -> bool:
        """Whether its type says that it holds categories, though they may look like numbers."""
        own = not self.is_array and self._series[self._origins[column][0]].dtype
        return str(own).startswith(("category", "dictionary"))

    def warn(self, note: str) -> None:
        """Add a note that is to be a warning."""
        self.notes.append(note)
        self.warnings.append(note)

    def title(self, column: int) -> str:
        """A column as messages name it."""
        if column in self.vector_of:
            return f"the vector {quoted(self.vector_of[column])}"
        name = default_name(column)
        return name if self.names[column] == name else f"{name} ({quoted(self.names[column])})"

    def where(self, row: Any, column: int) -> str:
        """A cell as messages name it."""
        return f"{self._row(row)}, {self.title(column)}"

    def named(self, name: str) -> int | None:
        """The column with this name, disregarding case, spaces and underscores if need be."""
        for key in (str, folded, name_key):
            found = self._places_by(key).get(key(name), [])
            if len(found) > 1:
                fault = f"{quoted(name)} could be any of {listed(self.names[n] for n in found)}"
                raise TableError(f"{self.source}: {fault}. Spell the name exactly.")
            if found:
                return found[0]
        return None

    def find(self, reference: object, option: str) -> int:
        """The column given by a name, a number counted from 1, ``first`` or ``last``."""
        width = len(self.names)
        reference = str(reference)
        word = folded(reference)
        number = int(word) if word.isdecimal() else {"first": 1, "last": width}.get(word, 0)
        column = self.named(reference)
        if column is not None or 1 <= number <= width:
            return number - 1 if column is None else column
        known = "It has no header (`header=True` says that it has one)."
        if self.has_header:
            known = f"Its columns are {listed(self.names)}.{did_you_mean(reference, self.names)}"
        raise NoSuchColumnError(
            f"{self.source} has no column {quoted(reference)} for `{option}`. {known} "
            f"Give a name, a number from 1 to {width} (counted from 1), first or last."
        )

    def find_label(self, reference: str | None) -> int | None:
        """The column of labels; None if none is named, or if a LIBSVM file's own labels are."""
        own = self.labels is not None and self.names[0].startswith("index")
        if reference is None or (own and folded(reference) in ("first", "1", "label")):
            return None
        return self.find(reference, "label")

    def find_all(self, references: Sequence[str], option: str) -> set[int]:
        """The columns given by several references. A vector's name gives all its dimensions."""
        vectors = {name_key(name): places for name, places in self.vectors.items()}
        found = (vectors.get(name_key(one)) or [self.find(one, option)] for one in references)
        return {place for places in found for place in places}

    def left_by(self, drop: Sequence[str], taken: int | None = None) -> list[int]:
        """The columns that ``drop`` does not name, but for one that is ``taken``."""
        return sorted(set(range(len(self.names))) - self.find_all(drop, "drop") - {taken})

    def _row(self, row: int) -> str:
        return f"{self.source}, {'row' if self.separator is None else 'line'} {self.lines[row]}"
