"""Finding, among a file's first rows, where the titles end and whether a header follows."""

from collections import Counter

from kcml_framework.tables.cells import Row, folded, is_number, is_word, name_key
from kcml_framework.tables.errors import TableError, quoted
from kcml_framework.tables.options import ReadOptions

# In fewer rows than this, a value that occurs only once is no surprise.
_ROWS_TO_EXPECT_REPEATS = 10
# Data often starts 0,1 or 1,2, but seldom counts further along a row.
_SHORTEST_COUNT = 3


class Layout:
    """Judges the first rows by the later ones. Where they could be read in two ways, it refuses."""

    def __init__(self, rows: list[Row], name: str, options: ReadOptions) -> None:
        self._rows, self._name, self._options = rows, name, options
        later = rows[len(rows) // 2 :]
        widths = Counter(len(row.cells) for row in rows + later if not row.is_comment)
        self.width = max(widths or [len(rows[-1].cells)], key=lambda each: (widths[each], each))
        later = [row for row in later if len(row.cells) == self.width]
        self._used = max((len(row.filled) for row in later), default=self.width)
        #: The columns that hold mostly numbers.
        self.numeric = [
            column
            for column, cells in enumerate(zip(*(row.cells for row in later), strict=True))
            if 2 * (count := sum(map(is_number, cells))) > len(cells)
            or count > sum(is_word(cell, options.missing) for cell in cells)
        ]

    def first_row(self) -> tuple[int, bool]:
        """Return the place of the first row that is no title, and whether it is a header."""
        rows, said = self._rows, self._options.header
        keys = set(map(name_key, self._options.expected))
        lead = next((n for n, row in enumerate(rows) if self._is_data(row)), 0)
        named = [n for n, row in enumerate(rows[:lead]) if self._is_names(row)]
        for number, row in enumerate(rows[: lead + 1] if keys and said is not False else ()):
            if keys <= set(map(name_key, row.cells)):
                return number, True
        if named and said is not False:
            for row in (rows[number] for number in named[:-1] if not rows[number].is_comment):
                last = rows[named[-1]]
                if len(row.filled) >= len(last.filled) and len(row.cells) == len(last.cells):
                    raise TableError(
                        f"{self._name}: lines {row.line} and {last.line} both look like headers. "
                        f"Use the second with --skip-rows {last.line - 1}, or delete one of them."
                    )
            return named[-1], True
        first = next((n for n, row in enumerate(rows) if not self._is_title(row)), 0)
        return first, self._is_header(first, keys) if said is None else said

    def _words_and_numbers(self, row: Row) -> tuple[int, int]:
        cells = [""] * (len(row.cells) == self.width - 1) + row.cells + [""] * self.width
        judged = [cells[column] for column in self.numeric]
        words = sum(is_word(cell, self._options.missing) for cell in judged)
        return words, sum(map(is_number, judged))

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
        row, odd, recurring = self._rows[place], "", False
        below = [later.cells for later in self._rows[place + 1 :] if len(later.cells) == self.width]
        for column, cell in enumerate(row.cells[: self.width]):
            if is_word(cell, self._options.missing):
                values = {folded(cells[column]) for cells in below}
                recurring |= (seen := folded(cell) in values)
                if not (seen or odd) and (column in self.numeric or 2 * len(values) <= len(below)):
                    odd = f": column {column + 1} has {quoted(cell)}, unlike the cells below it"
        if self.numeric:
            counting = [str(number) for number in range(max(len(row.filled), _SHORTEST_COUNT))]
            surprising = odd and not recurring and len(below) >= _ROWS_TO_EXPECT_REPEATS
            if not (self._words_and_numbers(row)[0] or surprising or row.filled == counting):
                return False
        elif recurring or (keys and not keys & set(map(name_key, row.cells))):
            return False
        elif odd or not below:
            return True
        fault = f"line {row.line} could be column names or data{odd}"
        raise TableError(f"{self._name}, {fault}. Say which with --header or --no-header.")
