"""Finding where the titles end, whether a header follows, and where the data begins."""

from collections import Counter
from collections.abc import Sequence

from kcml_framework.cli.tables.cells import Row, folded, is_number, is_word
from kcml_framework.cli.tables.errors import TableError, quoted
from kcml_framework.cli.tables.options import ReadOptions
from kcml_framework.cli.tables.rows import Grid

COMMENT_MARKS = ("#", "//", "%", ";;")
# Enough rows to outvote titles and show each column's kind.
SAMPLE_ROWS = 200
# In fewer rows than this, a value that occurs only once is no surprise.
ROWS_TO_EXPECT_REPEATS = 10
# Data often starts 0,1 or 1,2, but seldom counts further along a row.
SHORTEST_COUNTING_HEADER = 3


def is_comment(row: Row) -> bool:
    """Whether a row starts with a comment mark."""
    return row.cells[0].lstrip().startswith(COMMENT_MARKS)


def _filled(row: Row) -> list[str]:
    return [cell for cell in row.cells if cell.strip()]


class HeaderFinder:
    """Judges the first rows of a file by comparing them with the later ones."""

    def __init__(self, grid: Grid, options: ReadOptions, expected: Sequence[str]) -> None:
        self.grid, self.options = grid, options
        self.expected = {folded(name) for name in expected}
        sample = grid.rows[:SAMPLE_ROWS]
        later = sample[len(sample) // 2 :]
        voters = [row for row in sample if not is_comment(row)] or sample
        widths = Counter(len(row.cells) for row in voters + later)
        self.width = max(widths, key=lambda width: (widths[width], width))
        later = [row for row in later if len(row.cells) == self.width]
        self.used = max((len(_filled(row)) for row in later), default=self.width)
        self.numeric = [
            column
            for column, cells in enumerate(zip(*(row.cells for row in later), strict=True))
            if sum(map(is_number, cells)) > sum(is_word(cell, options.missing) for cell in cells)
        ]

    def find(self) -> tuple[int | None, int]:
        """The positions of the header, if there is one, and of the first row of data."""
        rows = self.grid.rows
        first = next((index for index, row in enumerate(rows) if not self._is_title(row)), 0)
        # A title with a separator in it can pass for a header that is one name short.
        while first + 1 < len(rows) and self._is_partial(rows[first], rows[first + 1]):
            first += 1
        has_header = self.options.header
        if has_header is None:
            has_header = self._is_header(first)
        if has_header:
            self._refuse_second_header(first)
            return first, first + 1
        for row in rows[:first]:
            if not is_comment(row) and any(map(is_number, row.cells)):
                raise TableError(
                    f"{self.grid.name}, line {row.line} could be a title or an incomplete row. "
                    f"Complete it, or leave it out with --skip-rows {rows[first].line - 1}."
                )
        return None, first

    def _words_and_numbers(self, row: Row) -> tuple[int, int]:
        shift = 1 if len(row.cells) == self.width - 1 else 0
        cells = [""] * shift + row.cells + [""] * self.width
        judged = [cells[column] for column in self.numeric]
        words = sum(is_word(cell, self.options.missing) for cell in judged)
        return words, sum(map(is_number, judged))

    def _reads_as_names(self, row: Row) -> bool:
        words, numbers = self._words_and_numbers(row)
        return words > numbers

    def _is_title(self, row: Row) -> bool:
        filled = _filled(row)
        if is_comment(row) and len(row.cells) != self.width:
            return True
        if is_number(filled[0]):
            return False
        if len(row.cells) < self.width - 1 or len(filled) > self.width:
            return self._is_above_names(row) or not self._is_only_names(row)
        if len(filled) == 1 and self.used > 1:
            return self._is_above_names(row) or bool(row.cells[0].strip())
        return len(filled) < self.used and self._is_above_names(row)

    def _is_only_names(self, row: Row) -> bool:
        """Whether a row is a header of the wrong length, which is to be refused, not skipped."""
        return 2 * len(_filled(row)) > self.width and not any(map(is_number, row.cells))

    def _is_above_names(self, row: Row) -> bool:
        return any(
            later.line > row.line
            and len(_filled(later)) > len(_filled(row)) - (len(row.cells) > self.width) * self.width
            and len(_filled(later)) >= self.used - 1
            and self._reads_as_names(later)
            for later in self.grid.rows[: SAMPLE_ROWS // 2]
        )

    def _is_partial(self, row: Row, following: Row) -> bool:
        shorter = len(row.cells) < len(following.cells) == self.width
        return (shorter or is_comment(row)) and self._reads_as_names(following)

    def _is_header(self, position: int) -> bool:
        row = self.grid.rows[position]
        names = {folded(cell) for cell in _filled(row)}
        if self.expected and self.expected <= names:
            return True
        words, numbers = self._words_and_numbers(row)
        if words > numbers:
            return True
        lone, recurring = self._lone_and_recurring(position)
        rows_below = len(self.grid.rows) - position - 1
        if self.numeric:
            surprising = lone and not recurring and rows_below >= ROWS_TO_EXPECT_REPEATS
            if not (words or surprising or self._counts_columns(row)):
                return False
        elif recurring or (self.expected and not self.expected & names):
            return False
        elif lone or not rows_below:
            return True
        raise TableError(
            f"{self.grid.name}, line {row.line} could be column names or data{self._oddity(row)}. "
            "Say which with --header or --no-header."
        )

    def _oddity(self, row: Row) -> str:
        """Name the first cell that is unlike the rest of its column."""
        below = [later.cells for later in self.grid.rows if later.line > row.line]
        for column, cell in enumerate(row.cells):
            others = (folded(cells[column]) for cells in below if column < len(cells))
            if is_word(cell, self.options.missing) and folded(cell) not in set(others):
                return f": column {column + 1} has {quoted(cell)}, unlike any cell below it"
        return ""

    def _lone_and_recurring(self, position: int) -> tuple[int, int]:
        """Count the columns of categories in which a row's cell is unique, and is not."""
        below = [
            row.cells for row in self.grid.rows[position + 1 :] if len(row.cells) == self.width
        ]
        lone = recurring = 0
        for column, cell in enumerate(self.grid.rows[position].cells[: self.width]):
            if column in self.numeric or not is_word(cell, self.options.missing):
                continue
            values = {folded(value) for value in {cells[column] for cells in below}}
            recurring += folded(cell) in values
            lone += folded(cell) not in values and 2 * len(values) <= len(below)
        return lone, recurring

    def _counts_columns(self, row: Row) -> bool:
        """Whether a row is 0, 1, 2, ..., as an unnamed DataFrame's header is."""
        cells = [cell.strip() for cell in _filled(row)]
        counting = [str(number) for number in range(len(cells))]
        return len(cells) >= SHORTEST_COUNTING_HEADER and cells == counting

    def _refuse_second_header(self, position: int) -> None:
        for row in self.grid.rows[position + 1 : position + 2]:
            words, numbers = self._words_and_numbers(row)
            if words > 1 and not numbers:
                above = self.grid.rows[position].line
                raise TableError(
                    f"{self.grid.name}: lines {above} and {row.line} both look like headers. "
                    f"Use the second with --skip-rows {row.line - 1}, or delete one of them."
                )
