"""The choices that settle what a file leaves open."""

from dataclasses import dataclass

from kcml_framework.cli.tables.errors import TableError

DELIMITER_NAMES = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "pipe": "|",
}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. Each field is a command-line flag of the same name.

    A column is given by its name, by its number counted from 1, or as ``first`` or ``last``.
    """

    delimiter: str | None = None
    """One character, or comma, semicolon, tab, space or pipe."""
    decimal: str | None = None
    """The decimal mark, ``.`` or ``,``."""
    encoding: str | None = None
    """The text encoding, such as utf-8 or cp1252."""
    header: bool | None = None
    """Whether the first row holds column names (``--header`` / ``--no-header``)."""
    skip_rows: int = 0
    """Lines to ignore at the top of the file."""
    sheet: str | None = None
    """A workbook's sheet, by name or by number counted from 1."""
    drop: tuple[str, ...] = ()
    """Columns to ignore."""
    categorical: tuple[str, ...] = ()
    """Columns to treat as text, whatever they hold."""
    keep: tuple[str, ...] = ()
    """Columns to use as features although they look like IDs."""
    missing: tuple[str, ...] = ()
    """Words that mark a gap, in place of the usual ones. An empty cell is always a gap."""

    def __post_init__(self) -> None:
        separator = self.separator
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise TableError(
                f"--delimiter cannot be {self.delimiter!r}. "
                "Give one character, or comma, semicolon, tab, space or pipe."
            )
        if self.decimal not in (None, ".", ","):
            raise TableError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.skip_rows < 0:
            raise TableError(f"--skip-rows must be 0 or more, not {self.skip_rows}.")

    @property
    def separator(self) -> str | None:
        """The character that ``delimiter`` stands for."""
        if self.delimiter is None:
            return None
        return DELIMITER_NAMES.get(self.delimiter.lower(), self.delimiter)
