"""The choices that settle what a file leaves open."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kcml_framework.support.checks import check_choice, check_count, check_switch
from kcml_framework.tables.dates import ORDERS
from kcml_framework.tables.errors import TableError

_NAMED = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "pipe": "|"}
#: The options that take several words.
LISTS = ("text", "categorical", "drop", "keep", "missing")


def as_words(given: Any) -> tuple[str, ...]:
    """Return one word or number, or a list of them, as a tuple of words."""
    return tuple(map(str, [given] if np.isscalar(given) else given))


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table, where its contents leave that open. Each is also a flag of ``kcml``.

    Parameters
    ----------
    delimiter : str, default=None
        One character, or ``"comma"``, ``"semicolon"``, ``"tab"``, ``"space"`` or ``"pipe"``.
    decimal : {".", ","}, default=None
        The decimal mark.
    encoding : str, default=None
        The text encoding, such as ``"cp1252"``.
    header : bool, default=None
        Whether the first row holds names.
    skip_rows : int, default=0
        How many lines to ignore at the top.
    sheet : str or int, default=None
        A workbook's sheet, by name or by number from 1.
    drop, categorical, keep : str or list of str, default=()
        The columns to ignore, to take as categories, and to use although they look like IDs.
    missing : str or list of str, default=()
        The words that mark a gap, in place of the usual ones.
    date_order : {"dmy", "mdy"}, default=None
        Whether the day or the month comes first in a date such as 03/04/2020.
    text : str or list of str, default=()
        The columns of free text, such as names or addresses, to compare by their spelling.
    weight : str, default=None
        The column that weighs each row, for a predictor.
    group : str, default=None
        The column whose rows are held out together, or ``"none"``. None takes one that is named
        like an ID, repeats, and has over 12 values.
    time : str, default=None
        The column of dates or numbers whose latest fifth is also held out, or ``"none"``. None
        takes the dates that reach latest.
    """

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int = 0
    sheet: str | None = None
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    #: From a model: the names that its header had, and the decimal mark for a file that shows none.
    expected: tuple[str, ...] = ()
    usual_decimal: str | None = None
    #: ``"dmy"`` or ``"mdy"``, for dates such as 03/04/2020.
    date_order: str | None = None
    text: tuple[str, ...] = ()
    weight: str | None = None
    #: Names of which any one, in a row that could be names or data, shows that it is the header.
    likely: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            known = "one character, or comma, semicolon, tab, space or pipe"
            raise TableError(f"`delimiter` cannot be {self.delimiter!r}. Give {known}.")
        check_choice("decimal", self.decimal, (None, ".", ","))
        check_choice("date_order", self.date_order, (None, *ORDERS))
        check_count("skip_rows", self.skip_rows, least=0)
        check_switch("header", self.header)
        vars(self).update({name: as_words(getattr(self, name)) for name in LISTS})
        if self.sheet is not None:
            vars(self)["sheet"] = str(self.sheet)

    @property
    def separator(self) -> str | None:
        """The character that ``delimiter`` stands for."""
        return self.delimiter and _NAMED.get(self.delimiter.lower(), self.delimiter)
