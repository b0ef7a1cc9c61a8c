"""A table of text as Markdown and as LaTeX. Whatever a name holds, it stays text."""

import re
from collections.abc import Sequence

from kcml_framework.support.types import Mask

_LATEX = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"},
    # At the start of a row these would be read as arguments of the line break before it.
    **{"[": "{[}", "*": "{*}"},
}


def markdown_table(rows: Sequence[Sequence[str]], bold: Mask) -> str:
    """Return the rows, of which the first is the heading, with the marked cells in bold."""

    def cell(text: str, marked: bool) -> str:
        text = re.sub(r"([\\`*_\[\]<>|$~&])", r"\\\1", " ".join(text.split()))
        return f"**{text}**" if marked else text

    lines = [
        f"| {' | '.join(map(cell, row, marks))} |" for row, marks in zip(rows, bold, strict=True)
    ]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(rows[0]) - 1), *lines[1:]]) + "\n"


def latex_table(rows: Sequence[Sequence[str]], bold: Mask, n_summaries: int) -> str:
    """Return a ``tabular``, with a rule above its last ``n_summaries`` rows."""

    def cell(text: str, marked: bool) -> str:
        text = "".join(_LATEX.get(letter, letter) for letter in " ".join(text.split()))
        return rf"\textbf{{{text}}}" if marked else text

    lines = [
        " & ".join(map(cell, row, marks)) + r" \\" for row, marks in zip(rows, bold, strict=True)
    ]
    parts = lines[:1], lines[1:-n_summaries], lines[-n_summaries:]
    body = "".join("\n".join([*part, "\\hline\n"]) for part in parts)
    return f"\\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}\n\\hline\n{body}\\end{{tabular}}\n"
