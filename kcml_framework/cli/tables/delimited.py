"""Turning a text file into rows of cells."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from charset_normalizer import from_bytes

from kcml_framework.cli.tables.cells import Row, is_number
from kcml_framework.cli.tables.errors import TableError
from kcml_framework.cli.tables.options import ReadOptions

# In order of preference: a comma may also be a decimal mark, so it loses a tie.
SEPARATORS = "\t;|,"
# Enough lines to outvote any title, few enough to try every separator at no cost.
SAMPLE_LINES = 100
# A table has too few letters to tell one 8-bit code page from another; others need --encoding.
DETECTED_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def text_rows(
    content: bytes, name: str, options: ReadOptions, notes: list[str]
) -> tuple[list[Row], str]:
    """Split a text file into rows, and say which separator did it."""
    text = _decode(content, name, options.encoding, notes).lstrip("\ufeff").rstrip("\x1a")
    lines = io.StringIO(text, newline=None).readlines()
    if "\0" in text:
        line = next(number for number, cells in enumerate(lines, 1) if "\0" in cells)
        raise TableError(
            f"{name}, line {line}: found a zero byte, so the file is damaged or is not plain text. "
            "If it is text, name its encoding with --encoding."
        )
    skipped, separator = options.skip_rows, options.separator
    if lines and (declared := re.fullmatch(r"sep=(.)\s*", lines[0], re.IGNORECASE)):
        skipped, separator = max(skipped, 1), separator or declared[1]
    lines = lines[skipped:]
    separator = separator or _find_separator(lines)
    return list(_split(lines, separator, name, skipped)), separator


def _decode(content: bytes, name: str, encoding: str | None, notes: list[str]) -> str:
    if encoding is None:
        if b"\0" not in content:
            try:
                return content.decode("utf-8")
            except UnicodeDecodeError:
                pass
        wide = b"\0" in content or content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        candidates = DETECTED_ENCODINGS if wide else ["cp1252"]
        match = from_bytes(content, cp_isolation=candidates, threshold=1.0).best()
        if match is None:
            raise TableError(
                f"{name} is not text in UTF-8, UTF-16 or Windows-1252. "
                "Name its encoding with --encoding, or save it as CSV, .xlsx, .npy or .npz."
            )
        if not wide:
            notes.append("Read the text as Windows-1252; if accents look wrong, use --encoding.")
        return str(match)
    try:
        return content.decode(encoding)
    except LookupError:
        raise TableError(f"--encoding {encoding!r} is unknown. Try utf-8 or cp1252.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise TableError(
            f"{name}, line {line}: the text is not {encoding}. Change --encoding, or leave it out."
        ) from None


def _split(lines: Sequence[str], separator: str, name: str, skipped: int) -> Iterator[Row]:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 0
    try:
        for cells in reader:
            spanned = lines[start : reader.line_num]
            if len(spanned) > 1:
                # Only strict parsing tells a cell of several lines from a quote that swallows rows.
                list(csv.reader(spanned, delimiter=separator, skipinitialspace=True, strict=True))
            yield Row(skipped + start + 1, cells)
            start = reader.line_num
    except csv.Error:
        raise TableError(
            f"{name}, line {skipped + start + 1}: a quotation mark is never closed, or a cell is "
            "far too long. Correct the line, or name the separator with --delimiter."
        ) from None


def _find_separator(lines: Sequence[str]) -> str:
    sample = list(islice((line for line in lines if line.strip()), SAMPLE_LINES))
    best = max(SEPARATORS, key=lambda separator: _fitness(sample, separator))
    # Spaces occur inside cells, so they separate only where nothing else can.
    later = "".join(sample[len(sample) // 2 :])
    only_decimal_commas = best == "," and not re.search(r"(?<!\d),|,(?!\d)", later)
    fitness = _fitness(sample, best)
    if (not fitness or only_decimal_commas) and _fitness(sample, " ") > fitness:
        return " "
    return best if fitness else ","


def _fitness(sample: Sequence[str], separator: str) -> float:
    """The share of lines that split to one width, plus the share of cells that are numbers."""
    try:
        rows = [row.cells for line in sample for row in _split([line], separator, "", 0)]
    except TableError:
        return 0.0
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    later = rows[len(rows) // 2 :]
    if not widths or 2 * sum(len(cells) > 1 for cells in later) < len(later):
        return 0.0
    width, count = widths.most_common(1)[0]
    filled = [cell for cells in rows if len(cells) == width for cell in cells if cell.strip()]
    return count / len(rows) + sum(map(is_number, filled)) / max(len(filled), 1)
