"""Pictures of a metric and of a comparison. matplotlib is imported only when one is drawn."""

import textwrap
from collections.abc import Mapping, Sequence
from math import ceil
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from kcml_framework.learning.transformer import MetricTransformer, metric_of
from kcml_framework.metric.decision import STATISTICS
from kcml_framework.metric.description import names_of_features
from kcml_framework.metric.metric import Metric
from kcml_framework.model.solution import Solution
from kcml_framework.supervision.labels import check_labels
from kcml_framework.support.arrays import centred, principal_directions
from kcml_framework.support.types import Matrix, Vector
from kcml_framework.support.validation import check_pair_labels, check_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Beyond these, points hide one another, and names no longer fit or cannot be told apart.
_MOST_POINTS = 3000
_MOST_FEATURES = 30
_MOST_IN_LEGEND = 15
_LONGEST_LABEL = 30
# On a linear colour scale, a weight this far below the largest cannot be told from zero.
_LEAST_VISIBLE = 0.02
# A gap of zero has no place on a logarithmic axis.
_SMALLEST_GAP = 1e-12
# A value is far if it is this many times the ninth decile.
_FAR = 3.0
_MARKERS = "os^DvPX"
# In a critical-difference diagram: the least gap between two methods' lines, as a share of the
# axis; the gap between two bars, in lines of text; and the size of that text.
_LEAST_GAP = 0.04
_JOIN_PITCH = 0.6
_LINE_INCHES = 0.17
_LETTER_INCHES = 0.08


def plot_before_after(
    metric: Metric | MetricTransformer,
    X: ArrayLike,
    y: ArrayLike,
    ax: "Sequence[Axes] | None" = None,
) -> "Figure":
    """Draw the rows' two principal components as given and under the metric, coloured by class.

    Parameters
    ----------
    metric : Metric or fitted learner
        The metric to draw.
    X : array-like of shape (n_samples, n_features)
        The rows. Of more than 3,000, a fixed random sample is drawn.
    y : array-like of shape (n_samples,)
        Each row's class.
    ax : two matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib Figure
        The figure of both panels.
    """
    before = check_rows(X)
    after = _metric_of(metric).transform(X)
    classes, numbers = check_labels(y, len(before))
    shown = np.random.RandomState(0).permutation(len(before))[:_MOST_POINTS]
    present = np.unique(numbers[shown])
    size = float(np.clip(8000 / len(shown), 6, 28))
    left, right = _new_figure(9.5, 4.2).subplots(1, 2) if ax is None else ax
    for axes, rows, title in ((left, before, "As given"), (right, after, "Under the metric")):
        radii = np.linalg.norm(rows[shown] - np.median(rows[shown], axis=0), axis=1)
        near = shown[radii <= _reach(radii)]
        title += f" (less {len(shown) - len(near)} far rows)" if len(near) < len(shown) else ""
        points = _principal_plane(rows[near])
        groups = [points[numbers[near] == number] for number in present]
        handles = [
            axes.scatter(group[:, 0], group[:, 1], s=size, lw=0, **_style(place))
            for place, group in enumerate(groups)
        ]
        axes.set_aspect("equal", adjustable="datalim")
        describe_axes(axes, title, "first principal component", "second principal component")
    if len(present) <= _MOST_IN_LEGEND:
        _legend(right, handles, classes[present].tolist(), markerscale=6 / size**0.5)
    return cast("Figure", left.figure)


def plot_matrix(
    metric: Metric | MetricTransformer,
    feature_names: Sequence[str] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw M as a heat map, in the scaled space, where features of different units are comparable.

    Of more than 30 features, those of most weight are drawn.

    Parameters
    ----------
    metric : Metric or fitted learner
        The metric to draw.
    feature_names : list of str, default=None
        A name for each feature. None takes the metric's own.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.
    """
    from matplotlib.colors import AsinhNorm, Normalize

    metric = _metric_of(metric)
    names = names_of_features(metric) if feature_names is None else list(feature_names)
    if len(names) != metric.n_features:
        raise ValueError(
            f"feature_names has {len(names)} names, but the metric has {metric.n_features} "
            "features. Give one name for each."
        )
    shown = np.sort(np.argsort(-metric.scaled_diagonal(), kind="stable")[:_MOST_FEATURES])
    M = metric.scaled_matrix(shown)
    largest = float(np.abs(M).max()) or 1.0
    typical = float(np.median(np.diag(M)))
    norm = Normalize(-largest, largest)
    if 1e-12 * largest < typical < _LEAST_VISIBLE * largest:
        norm = AsinhNorm(typical, -largest, largest)
    ax = ax or _new_figure(7, 6).subplots()
    ax.figure.colorbar(ax.imshow(M, cmap="RdBu_r", norm=norm), ax=ax, shrink=0.8)
    labels = [axis_label(names[feature]) for feature in shown]
    places = range(len(shown))
    text: dict[str, Any] = {"parse_math": False, "fontsize": 9 if len(shown) <= 20 else 7}
    ax.set_xticks(places, labels, rotation=45, ha="right", rotation_mode="anchor", **text)
    ax.set_yticks(places, labels, **text)
    part = f"\nthe {len(shown)} heaviest of {len(names):,}" if len(shown) < len(names) else ""
    ax.set_title(f"M, for the scaled features{part}")
    return ax


def plot_pair_distances(
    metric: Metric | MetricTransformer,
    pairs: ArrayLike,
    similar: ArrayLike,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw histograms of the distances of similar and of dissimilar pairs, with any threshold.

    Parameters
    ----------
    metric : Metric or fitted learner
        The metric to draw.
    pairs : array-like of shape (n_pairs, 2, n_features)
        The two points of each pair.
    similar : array-like of shape (n_pairs,)
        True or +1 for a similar pair, and False or -1 for a dissimilar one.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.
    """
    metric = _metric_of(metric)
    values = metric.pair_statistic(pairs)
    alike = check_pair_labels(similar, len(values))
    reach = max(_reach(np.abs(values)), metric.decision.threshold if metric.decision else 0.0)
    overflow = "; the last bar holds all longer ones" if values.max() > reach else ""
    values = np.minimum(values, reach)
    edges = np.histogram_bin_edges(values, int(np.clip(np.sqrt(len(values)), 10, 50))).tolist()
    ax = ax or _new_figure(6.5, 4).subplots()
    for name, chosen, colour in (("similar", alike, "C0"), ("dissimilar", ~alike, "C1")):
        if chosen.any():
            shares = np.full(chosen.sum(), 1 / chosen.sum())
            ax.hist(values[chosen], edges, weights=shares, alpha=0.6, color=colour, label=name)
    if metric.decision:
        ax.axvline(metric.decision.threshold, color="0.2", linestyle="--", label="threshold")
    measure = STATISTICS[metric.decision.rule if metric.decision else "distance"]
    describe_axes(ax, f"Distances of pairs{overflow}", measure, "share of the pairs of each kind")
    ax.legend(frameon=False)
    return ax


def plot_convergence(solutions_by_name_or_one_solution: Any, ax: "Axes | None" = None) -> "Axes":
    """Draw the proven gap against iterations.

    Where nothing was proven, a dashed line shows how far the objective was above its last value.

    Parameters
    ----------
    solutions_by_name_or_one_solution : Solution, fitted learner, or dict of them
        A dict's keys name the lines.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.
    """
    given = solutions_by_name_or_one_solution
    named = given if isinstance(given, Mapping) else {_solution_of(given).solver: given}
    ax = ax or _new_figure(7, 4).subplots()
    handles: list[Any] = []
    names = []
    for place, (name, fitted) in enumerate(named.items()):
        iterations, gaps, proven = _gaps(_solution_of(fitted))
        if len(gaps):
            handles += ax.loglog(
                iterations, gaps, ls="-" if proven else "--", ms=4, **_style(place)
            )
            names.append(name if proven else f"{name} (no proof)")
    describe_axes(ax, "Convergence", "iterations", "relative gap to the optimum")
    if handles:
        plain_log_axis(ax.xaxis)
        _legend(ax, handles, names)
    else:
        ax.text(0.5, 0.5, "No iterations were recorded", ha="center", transform=ax.transAxes)
    return ax


def plot_error_vs_time(table: Any, ax: "Axes | None" = None) -> "Axes":
    """Draw each method's error, with its spread, against its fit time.

    Parameters
    ----------
    table : pandas.DataFrame
        What :func:`compare` returns.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.
    """
    scored = table.dropna(subset=["error", "fit_seconds"])
    ax = ax or _new_figure(7, 4).subplots()
    handles = []
    for place, row in enumerate(scored.itertuples()):
        error = 100 * row.error
        spread = 100 * np.nan_to_num(row.error_std)
        reach = [[min(spread, error)], [spread]]
        handles.append(ax.errorbar(row.fit_seconds, error, reach, ls="", lw=1, **_style(place))[0])
    describe_axes(ax, "Error against time", "seconds for one fit", "k-NN error (%)")
    if handles:
        plain_log_axis(ax.xaxis)
        _legend(ax, handles, list(scored.index))
    return ax


def plot_critical_difference(
    ranks: Mapping[str, float],
    alike: Sequence[tuple[int, int]],
    ax: "Axes | None" = None,
    pairs: Sequence[tuple[int, int]] = (),
) -> "Axes":
    """Draw methods along their mean ranks, with a bar under each run that no test tells apart.

    Parameters
    ----------
    ranks : dict
        Each method's mean rank, best first.
    alike : list of (first, last)
        The places, in that order, of the two ends of each run.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.
    pairs : list of (first, second), default=()
        The places of two methods that are not told apart, though some between them are. A dotted
        line joins just those two.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.
    """
    from scipy.optimize import isotonic_regression

    count = len(ranks)
    joined = [*alike, *pairs]
    ax = ax or _new_figure(*diagram_size(ranks, len(joined))).subplots()
    # The lines of close ranks are spread apart, so that a bar touches only its own methods.
    steps = min(_LEAST_GAP * count, 1.0) * np.arange(count)
    spread = isotonic_regression(np.array(list(ranks.values())) - steps).x + steps
    labels, pitch = _rank_labels(ranks)
    top = 1.5 + _JOIN_PITCH * len(joined)
    edges = (min(1, *spread) - 0.2, max(count, *spread) + 0.2)
    for place, (label, rank) in enumerate(zip(labels, ranks.values(), strict=True)):
        left = place < count / 2
        depth = top + pitch * ((place if left else count - 1 - place) + 0.5)
        across = [rank, spread[place], spread[place], edges[not left]]
        ax.plot(across, [0, 0.7, depth, depth], color="0.3", lw=1, clip_on=False)
        side = {"xytext": (-4, 0), "ha": "right"} if left else {"xytext": (4, 0), "ha": "left"}
        style: dict[str, Any] = {"va": "center", "parse_math": False, "annotation_clip": False}
        style |= side
        ax.annotate(label, (across[-1], depth), textcoords="offset points", **style)
    for number, ends in enumerate(joined):
        bar: dict[str, Any] = {"lw": 4, "solid_capstyle": "round"}
        style = bar if number < len(alike) else {"lw": 1.5, "ls": ":", "marker": "o", "ms": 4}
        depths = [1.3 + _JOIN_PITCH * number] * 2
        ax.plot(spread[list(ends)], depths, color="C0", clip_on=False, **style)
    ticks = range(1, count + 1, ceil(count / _MOST_IN_LEGEND))
    bottom = top + pitch * ((count + 1) // 2)
    ax.set(xlim=edges, ylim=(bottom, 0), yticks=[], xticks=ticks, title="Mean rank")
    ax.xaxis.tick_top()
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    return ax


def diagram_size(ranks: Mapping[str, float], n_joins: int) -> tuple[float, float]:
    """Return the inches that the critical-difference diagram of these methods needs."""
    labels, pitch = _rank_labels(ranks)
    longest = max(len(line) for label in labels for line in label.splitlines())
    lines = 1.5 + _JOIN_PITCH * n_joins + pitch * ((len(ranks) + 1) // 2)
    return 3.2 + 2 * _LETTER_INCHES * longest, 0.7 + _LINE_INCHES * lines


def _rank_labels(ranks: Mapping[str, float]) -> tuple[list[str], float]:
    """Return each whole name with its rank, wrapped; and the lines that the tallest needs."""
    texts = (f"{axis_label(name, len(str(name)))} ({rank:.2f})" for name, rank in ranks.items())
    labels = [textwrap.fill(text, _LONGEST_LABEL) for text in texts]
    return labels, max(label.count("\n") for label in labels) + 1.4


def _gaps(solution: Solution) -> tuple[Vector, Vector, bool]:
    steps = [step for step in solution.history if step.gap is not None and np.isfinite(step.gap)]
    proven = bool(steps)
    if proven:
        gaps = np.array([step.gap for step in steps])
    else:
        steps = [step for step in solution.history if solution.objective < step.objective < np.inf]
        excess = np.array([step.objective for step in steps]) - solution.objective
        gaps = excess / (abs(solution.objective) or 1.0)
    iterations = np.array([max(step.n_iter, 1) for step in steps], dtype=np.float64)
    return iterations, np.maximum(gaps, _SMALLEST_GAP), proven


def _reach(sizes: Vector) -> float:
    """Return the size beyond which a few values would squeeze all the others into a corner."""
    return float(_FAR * np.quantile(sizes, 0.9)) or np.inf


def _principal_plane(rows: Matrix) -> Matrix:
    points = centred(rows) @ principal_directions(rows, 2).T
    return np.pad(points, ((0, 0), (0, 2 - points.shape[1])))


def _metric_of(fitted: Metric | MetricTransformer) -> Metric:
    if isinstance(fitted, Metric):
        return fitted
    check_is_fitted(fitted)
    return metric_of(fitted)


def _solution_of(fitted: Any) -> Solution:
    solution = getattr(getattr(fitted, "learner_", fitted), "solution_", fitted)
    if not isinstance(solution, Solution):
        raise ValueError(f"{fitted!r} holds no solution. Give a fitted learner or its solution_.")
    return solution


def _new_figure(width: float, height: float) -> Any:
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def _style(place: int) -> dict[str, Any]:
    return {"color": f"C{place % 10}", "marker": _MARKERS[place % len(_MARKERS)]}


def describe_axes(ax: "Axes", title: str, across: str, up: str) -> None:
    """Give the axes a title and labels, as plain text, and no box."""
    for name, text in ((ax.set_title, title), (ax.set_xlabel, across), (ax.set_ylabel, up)):
        name(text, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)


def plain_log_axis(axis: Any) -> None:
    """Make an axis logarithmic, with ticks that read 0.2 or 50, not as powers."""
    from matplotlib.ticker import LogLocator, NullFormatter

    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    limits = getattr(axis.axes, f"get_{axis.axis_name}lim")()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if np.ptp(np.log10(limits)) < 3 else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def _legend(ax: "Axes", handles: Sequence[Any], names: Sequence[Any], **style: Any) -> None:
    # The names go in afterwards, because matplotlib skips one that starts with an underscore.
    blanks = [" "] * len(handles)
    legend = ax.legend(
        handles, blanks, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, **style
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=axis_label(name), parse_math=False, fontsize=9)


def axis_label(name: object, longest: int = _LONGEST_LABEL) -> str:
    """Return a name as one short line."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= longest else text[: longest - 1] + "…"
