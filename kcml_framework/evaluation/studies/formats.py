"""A table of text as Markdown and as LaTeX. Whatever a name holds, it stays text."""

import re
import unicodedata
from collections.abc import Sequence
from math import ceil

import numpy as np

from kcml_framework.support.types import Mask

_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho "
    "varsigma sigma tau upsilon varphi chi psi omega"
)
_MATH = dict(zip("αβγδεζηθικλμνξοπρςστυφχψω", _GREEK.split(), strict=True))
_MATH |= {letter: _MATH[letter.lower()].removeprefix("var").title() for letter in "ΓΔΘΛΞΠΣΦΨΩ"}
_MATH |= {"±": "pm", "×": "times", "≤": "leq", "≥": "geq", "∞": "infty", "ℓ": "ell", "→": "to"}
_LATEX = {
    **{letter: f"$\\{name}$" for letter, name in _MATH.items()},
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "ο": "o",
    "²": "$^2$",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "−": "$-$",
    "–": "--",
    "—": "---",
    "’": "'",
    # At the start of a row these would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
}
# Combining accents, and the commands that put them on a letter.
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030c\u0327", "`'^~\"vc", strict=True))

# In points: the text of a one-column article, a small digit, and the space beside each column.
_PAGE = 345
_DIGIT = 4.3
_PADDING = 8
# The data sets' names are wrapped at this many letters.
_LONGEST_NAME = 17


def markdown_table(rows: Sequence[Sequence[str]], bold: Mask, caption: str) -> str:
    """Return the rows, of which the first is the heading, with the marked cells in bold."""

    def cell(text: str, marked: bool = False) -> str:
        text = re.sub(r"([\\`*_\[\]<>|$~&])", r"\\\1", " ".join(text.split()))
        return f"**{text}**" if marked else text

    lines = [
        f"| {' | '.join(map(cell, row, marks))} |" for row, marks in zip(rows, bold, strict=True)
    ]
    table = "\n".join([lines[0], "|---|" + "--:|" * (len(rows[0]) - 1), *lines[1:]]) + "\n"
    return f"{table}\n{cell(caption)}\n" if caption else table


def latex_table(rows: Sequence[Sequence[str]], bold: Mask, caption: str, n_datasets: int) -> str:
    """Return a ``tabular`` that fits a page, with a rule below the rows of the data sets.

    Names are wrapped. Columns that do not fit beside the others go on in a further block below.
    """
    first = _DIGIT * min(max(len(row[0]) for row in rows) + 2, _LONGEST_NAME)
    widest = _DIGIT * max(len(cell.replace(" ", "")) for row in rows[1:] for cell in row[1:])
    count = len(rows[0]) - 1
    room = _PAGE - first - _PADDING
    n_blocks = ceil(count / max(int(room / (widest + _PADDING)), 1))
    blocks = np.array_split(np.arange(1, count + 1), n_blocks)
    most = len(blocks[0])
    width = min(room / most - _PADDING, max(widest, _DIGIT * max(map(len, rows[0][1:])) + _PADDING))

    def line(row: int, columns: Sequence[int]) -> str:
        cells = [_box(rows[row][0], first, "raggedright", "t" if row else "b")]
        for column in columns:
            text = rows[row][column]
            text = _latex(text.replace(" ", "")) if row else _box(text, width, "raggedleft", "b")
            cells.append(rf"\textbf{{{text}}}" if bold[row, column] else text)
        return " & ".join(cells + [""] * (most - len(columns))) + r" \\"

    lines = [r"{\footnotesize\setlength{\tabcolsep}{4pt}%", rf"\begin{{tabular}}{{l{'r' * most}}}"]
    for columns in blocks:
        for row in range(len(rows)):
            lines += [r"\hline"] * (row in (0, 1, 1 + n_datasets))
            lines.append(line(row, columns.tolist()))
        lines.append(r"\hline")
    if caption:
        note = _box(caption, first + most * (width + _PADDING), "raggedright", "t")
        lines.append(rf"\multicolumn{{{most + 1}}}{{l}}{{{note}}} \\")
    return "\n".join([*lines, r"\end{tabular}}", ""])


def _box(text: str, width: float, alignment: str, baseline: str) -> str:
    """Return text that is wrapped to this many points, inside its words too if need be."""
    most = max(int(width / _DIGIT) - 1, 1)
    # A long word is cut after an underscore or the like, if it has one.
    piece = rf".{{1,{most}}}$|.{{1,{most - 1 or 1}}}[_=/.-]|.{{1,{most}}}"
    words = (map(_latex, re.findall(piece, word)) for word in text.split())
    broken = " ".join(r"\allowbreak{}".join(pieces) for pieces in words)
    return rf"\parbox[{baseline}]{{{int(width)}pt}}{{\{alignment}\strut {broken}\strut}}"


def _latex(text: str) -> str:
    return "".join(map(_letter, unicodedata.normalize("NFC", " ".join(text.split()))))


def _letter(letter: str) -> str:
    """Spell a character for pdfLaTeX without packages; one that it has no way to set, by number."""
    if letter in _LATEX or (letter.isascii() and letter.isprintable()):
        return _LATEX.get(letter, letter)
    base, *marks = list(unicodedata.normalize("NFKD", letter))
    if base == letter:
        return rf"{{[}}U+\allowbreak{{}}{ord(letter):04X}]\allowbreak{{}}"
    if marks and marks[0] in _ACCENTS and base.isascii():
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return "".join(_letter(each) for each in (base, *marks) if not unicodedata.combining(each))
