"""Where a predictor errs on held-out rows, and what it depends on, as parts of a page."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kcml_framework.evaluation.page import html_picture, html_table
from kcml_framework.evaluation.plots import axis_label, describe_axes, plain_log_axis
from kcml_framework.prediction.outcome import COVERAGE, Outcome
from kcml_framework.supervision.base import shuffled

_MOST_CLASSES = 20
_MOST_COLUMNS = 15
_MOST_POINTS = 3000
_BINS = 10


def class_pictures(outcome: Outcome, label: str) -> Iterator[str]:
    """Yield the confusion matrix, and a picture of the calibration."""
    names = np.asarray(outcome.names)
    chances = outcome.results
    truth = outcome.truth
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, (truth, outcome.predicted), np.asarray(outcome.weights))
    kept = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    kept = kept[counts[kept].any(axis=1)]
    shares = counts[kept][:, kept] / counts[kept].sum(axis=1, keepdims=True)
    which = f", for the {_MOST_CLASSES} largest classes" if len(names) > _MOST_CLASSES else ""
    yield f"<h2>Where it errs</h2><p>What was predicted for the rows of each true class{which}.</p>"
    cells = [
        [f"truly {names[n]}", *(f"{x:.0%}" for x in row)]
        for n, row in zip(kept, shares, strict=True)
    ]
    yield html_table(
        [label, *(f"predicted {name}" for name in names[kept])],
        cells,
        np.eye(len(kept), len(kept) + 1, 1, bool),
    )
    if len(names) == 2:
        said = chances[:, 1]
        happened = truth == 1
        what = f"{label} = {names[1]}"
    else:
        said = chances.max(axis=1)
        happened = truth == outcome.predicted
        what = "the predicted class"

    def draw(ax: Any) -> None:
        across, up = _binned(said, np.asarray(outcome.weights), said, happened)
        ax.plot([0, 1], [0, 1], color="0.7", lw=1)
        ax.plot(across, up, "o-")
        describe_axes(
            ax, "Calibration", f"predicted probability of {axis_label(what)}", "share that were so"
        )

    caption = (
        "Rows in groups of like probability. On the diagonal, a probability means what it says."
    )
    yield html_picture(draw, caption, (5.5, 4.5))


def number_pictures(outcome: Outcome, label: str, logged: bool) -> Iterator[str]:
    """Yield predicted against actual, and how often the intervals hold."""
    truth = outcome.truth
    predicted = outcome.predicted

    def draw(axes: Any) -> None:
        from matplotlib.ticker import EngFormatter

        left, right = axes
        some = shuffled(len(truth))[:_MOST_POINTS]
        ends = [truth.min(), truth.max()]
        left.plot(ends, ends, color="0.7", lw=1)
        left.scatter(predicted[some], truth[some], s=7, alpha=0.4, lw=0, rasterized=True)
        describe_axes(
            left,
            "Predicted against actual",
            f"predicted {axis_label(label)}",
            f"actual {axis_label(label)}",
        )
        right.axhline(COVERAGE, color="0.7", lw=1)
        right.plot(
            *_binned(predicted, np.asarray(outcome.weights), predicted, outcome.covered), "o-"
        )
        describe_axes(
            right,
            f"Calibration of the {COVERAGE:.0%} intervals",
            f"predicted {axis_label(label)}",
            "share of true values held",
        )
        right.set_ylim(0, 1.02)
        for axis in (left.xaxis, left.yaxis, right.xaxis):
            if logged:
                plain_log_axis(axis)
            axis.set_major_formatter(
                EngFormatter(sep="") if np.abs(truth).max() >= 10_000 else "{x:g}"
            )

    yield "<h2>Where it errs</h2>"
    caption = (
        "Held-out rows; on the right, in groups of like prediction. The grey lines are perfect."
    )
    yield html_picture(draw, caption, (9.3, 4.2), columns=2)


def _binned(key: Any, weights: Any, *values: Any) -> list[list[float]]:
    """Return each of the values' means in groups of equal size, by rising key."""
    groups = np.array_split(np.argsort(key, kind="stable"), min(_BINS, max(len(key) // _BINS, 1)))
    return [[np.average(each[rows], weights=weights[rows]) for rows in groups] for each in values]


def importance_picture(importance: list[tuple[str, Any]], caption: str) -> str:
    """Draw the largest of :func:`shuffling_losses`."""
    names, losses, spreads = (cells[:_MOST_COLUMNS][::-1] for _, cells in importance)

    def draw(ax: Any) -> None:
        ax.barh(range(len(names)), losses, xerr=spreads, ecolor="0.3")
        ax.set_yticks(range(len(names)), list(map(axis_label, names)), parse_math=False)
        describe_axes(ax, "What the prediction depends on", "loss when shuffled", "")

    return html_picture(draw, caption, (8.0, 1.2 + 0.26 * len(names)))
