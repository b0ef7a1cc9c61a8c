"""Finding, among a file's first rows, where the titles end and whether a header follows."""

from collections import Counter
from collections.abc import Callable, Sequence

from kcml_framework.tables.dates import DATE
from kcml_framework.tables.errors import TableError, quoted
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.values import Row, folded, is_number, is_word, name_key
from kcml_framework.tables.vectors import VECTOR

# With fewer rows than this, a value that occurs only once is no evidence of a header.
_ROWS_TO_EXPECT_REPEATS = 10
# Data often starts 0,1 or 1,2, but seldom counts further along a row.
_SHORTEST_COUNT = 3
_DASHES = ("-", "--", "–", "—")


class Layout:
    """Finds titles and a header by comparing the first rows with later ones, or refuses."""

    def __init__(self, rows: list[Row], name: str, options: ReadOptions) -> None:
        self._rows = rows
        self._name = name
        self._options = options
        later = rows[len(rows) // 2 :]
        widths = Counter(len(row.cells) for row in rows + later if not row.is_comment)
        self.width = max(widths or [len(rows[-1].cells)], key=lambda each: (widths[each], each))
        later = [row for row in later if len(row.cells) == self.width]
        self._used = max((len(row.filled) for row in later), default=self.width)
        columns = list(zip(*(row.cells for row in later), strict=True))
        #: The columns that hold mostly numbers, and those with mostly dates or vectors too.
        self.numeric = [n for n, cells in enumerate(columns) if self._mostly(is_number, cells)]
        self._typed: dict[int, Callable[[str], bool]] = dict.fromkeys(self.numeric, is_number)
        for column, cells in enumerate(columns):
            if column not in self._typed and self._mostly(_is_date_or_vector, cells):
                self._typed[column] = _is_date_or_vector

    def _mostly(self, test: Callable[[str], bool], cells: Sequence[str]) -> bool:
        count = sum(map(test, cells))
        return 2 * count > len(cells) or count > sum(self._is_word(test, cell) for cell in cells)

    def _is_word(self, test: Callable[[str], bool], cell: str) -> bool:
        return not test(cell) and is_word(cell, self._options.missing)

    def first_row(self) -> tuple[int, bool]:
        """Return the place of the first row that is no title, and whether it is a header."""
        rows = self._rows
        said = self._options.header
        keys = set(map(name_key, self._options.expected))
        lead = next((n for n, row in enumerate(rows) if self._is_data(row)), 0)
        named = [n for n, row in enumerate(rows[:lead]) if self._is_names(row)]
        for number, row in enumerate(rows[: lead + 1] if keys and said is not False else ()):
            if keys <= set(map(name_key, row.cells)):
                return number, True
        first = next((n for n, row in enumerate(rows) if not self._is_title(row)), 0)
        likely = set(map(name_key, self._options.likely))
        if said is None and not named and likely & set(map(name_key, rows[first].cells)):
            return first, True
        if named and said is not False:
            for row in (rows[number] for number in named[:-1] if not rows[number].is_comment):
                last = rows[named[-1]]
                if len(row.filled) >= len(last.filled) and len(row.cells) == len(last.cells):
                    raise TableError(
                        f"{self._name}: lines {row.line} and {last.line} both look like headers. "
                        f"Use the second with `skip_rows={last.line - 1}` or, if it holds units, "
                        "delete it."
                    )
            return named[-1], True
        return first, self._is_header(first, keys) if said is None else said

    def holds_units(self, place: int) -> bool:
        """Say whether a row has only 1 or a dash where numbers belong, and text of its own."""
        cells = self._rows[place].cells
        below = [row.cells for row in self._rows[place + 1 :]]
        marks = {cell.strip() for column, cell in enumerate(cells) if column in self._typed}
        words = [(n, cell) for n, cell in enumerate(cells) if n not in self._typed and cell.strip()]
        recurring = any(later[n : n + 1] == [cell] for n, cell in words for later in below)
        dashed = not marks.isdisjoint(_DASHES) or any(cell.strip() in _DASHES for _, cell in words)
        return dashed and marks <= {"", "1", *_DASHES} and not recurring

    def _words_and_numbers(self, row: Row) -> tuple[int, int]:
        cells = ([""] if len(row.cells) == self.width - 1 else []) + row.cells + [""] * self.width
        judged = [(test, cells[column]) for column, test in self._typed.items()]
        return sum(self._is_word(*each) for each in judged), sum(
            test(cell) for test, cell in judged
        )

    def _is_data(self, row: Row) -> bool:
        words, numbers = self._words_and_numbers(row)
        return len(row.cells) >= self.width >= len(row.filled) and numbers >= max(words, 1)

    def _is_names(self, row: Row) -> bool:
        words, numbers = self._words_and_numbers(row)
        return words > numbers and not self._is_title(row)

    def _is_title(self, row: Row) -> bool:
        if row.is_comment and len(row.cells) != self.width:
            return True
        few = len(row.filled) == 1 < self._used and (self.width > 2 or len(row.cells[0]) > 0)
        short = len(row.cells) < self.width - 1 and 2 * len(row.filled) <= self.width
        return (few or short) and not any(map(is_number, row.cells))

    def _is_header(self, place: int, keys: set[str]) -> bool:
        """Judge a row that has no more words than numbers above the columns of numbers."""
        row = self._rows[place]
        odd = ""
        recurring = False
        below = [later.cells for later in self._rows[place + 1 :] if len(later.cells) == self.width]
        for column, cell in enumerate(row.cells[: self.width]):
            if self._is_word(self._typed.get(column, is_number), cell):
                values = {folded(cells[column]) for cells in below}
                recurring |= (seen := folded(cell) in values)
                if not (seen or odd) and (column in self._typed or 2 * len(values) <= len(below)):
                    odd = f": column {column + 1} has {quoted(cell)}, unlike the cells below it"
        if self._typed:
            counting = [str(number) for number in range(max(len(row.filled), _SHORTEST_COUNT))]
            surprising = odd and not recurring and len(below) >= _ROWS_TO_EXPECT_REPEATS
            if not (self._words_and_numbers(row)[0] or surprising or row.filled == counting):
                return False
        elif recurring or (keys and not keys & set(map(name_key, row.cells))):
            return False
        elif odd or not below:
            return True
        fault = f"line {row.line} could be column names or data{odd}"
        raise TableError(f"{self._name}, {fault}. Say which with `header=True` or `header=False`.")


def _is_date_or_vector(cell: str) -> bool:
    return bool(DATE.fullmatch(cell) or VECTOR.fullmatch(cell))
