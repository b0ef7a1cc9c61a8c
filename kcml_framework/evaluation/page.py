"""The parts of an HTML page that needs no other file."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

import numpy as np

from kcml_framework.support.files import replacing
from kcml_framework.support.types import PathLike

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff;
       max-width: 58rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem; margin-bottom: 0 }
h2 { font-size: 1.2rem; margin-top: 2.5rem }
h3 { font-size: 1rem; margin: 1.8rem 0 0 }
div { overflow-x: auto }
table { border-collapse: collapse; width: 100%; overflow-wrap: normal; font-size: .9rem;
        font-variant-numeric: tabular-nums }
th, td { padding: .3rem .7rem; text-align: right; white-space: nowrap;
         border-bottom: 1px solid #dde1e8 }
th { white-space: normal; vertical-align: bottom }
th:first-child, td:first-child { text-align: left }
.best { background: #e9f3ec; font-weight: 600 }
figure { margin: 2rem 0; text-align: center }
img { max-width: 100% }
figcaption, li { color: #525b6b; font-size: .9rem }
"""


def write_page(path: PathLike, title: str, summary: str, parts: Sequence[str]) -> None:
    head = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style>",
        f"<h1>{escape(title)}</h1><p>{escape(summary)}</p>",
    ]
    with replacing(path) as stream:
        stream.write("\n".join([*head, *parts, "</html>\n"]).encode(errors="replace"))


def html_list(texts: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(text)}</li>' for text in texts)}</ul>" if texts else ""


def html_table(headings: Sequence[str], rows: list[list[str]], marked: Any = False) -> str:
    """Return a table in which the ``marked`` cells stand out. That mask is broadcast."""
    styles = np.where(np.broadcast_to(marked, (len(rows), len(headings))), ' class="best"', "")
    lines = ["".join(f"<th>{escape(heading)}</th>" for heading in headings)]
    for cells, own in zip(rows, styles, strict=True):
        lines.append("".join(map("<td{}>{}</td>".format, own, map(escape, cells))))
    return f"<div><table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table></div>"


def html_picture(
    draw: Callable[[Any], object],
    caption: str,
    size: tuple[float, float] = (8.0, 4.0),
    columns: int = 1,
) -> str:
    # A bare Figure, unlike pyplot, never looks for a display.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(size, layout="constrained")
    image = io.BytesIO()
    draw(figure.subplots(1, columns))
    with warnings.catch_warnings(), rc_context({"svg.fonttype": "none"}):
        # In SVG the text is drawn by the browser, which has fonts that matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(image, format="svg", metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    name = escape(" and ".join(ax.get_title() for ax in figure.axes[:columns]))
    return (
        f'<figure><img alt="{name}" width="{100 * size[0]:.0f}" src="{source}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )
