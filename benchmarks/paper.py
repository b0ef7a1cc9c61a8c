"""Rerun the paper's error tables, its sweeps and its training-time comparison.

    python benchmarks/paper.py DATA [--quick] [--parts errors sweeps times]

Each fold's result is saved as it finishes, so an interrupted run goes on where it stopped.
"""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

import paper_runs
from data import PAPER_SETS, Split, splits, standard_error
from paper_figures import METHODS, PAPER
from reporting import arguments, print_machine, print_table, remembered

COLUMNS = (*METHODS, "euclidean")
QUICK_SETS = ("parkinsons", "breast_tissue", "spectf")
SWEEPS = {
    "m₁": [(m, 2, 1.0) for m in (1, 2, 3, 5, 8)],
    "m₂": [(2, m, 1.0) for m in (1, 2, 3, 5, 8)],
    "C": [(2, 2, 10.0**power) for power in range(-4, 5)],
}


class Cell(NamedTuple):
    """Errors in %: of the setting best on the test rows, and of those chosen without them."""

    best: float
    standard_error: float
    honest: float


def error_cell(folder: Path, method: str, name: str, folds: list[Split], quick: bool) -> Cell:
    results = [
        remembered(
            folder / f"{name}-{method}-{number}.json",
            functools.partial(paper_runs.run_fold, method, name, split, quick),
        )
        for number, split in enumerate(folds)
    ]
    errors = np.array([result["errors"] for result in results])
    best = errors[:, errors.mean(axis=0).argmin()]
    honest = np.mean([result["errors"][result["chosen"]] for result in results])
    spread = standard_error(list(best), results[0]["n_test"])
    return Cell(100 * best.mean(), 100 * spread, 100 * honest)


def print_errors(cells: dict[str, list[Cell]]) -> None:
    def summary(values: Any) -> list[list[str]]:
        return [
            [label, *(f"{value:.2f}" for value in np.mean(table, axis=0))]
            for label, table in (("mean", values), ("mean rank", rankdata(values.round(6), axis=1)))
        ]

    def beside_paper(cell: Cell, published: float) -> str:
        return f"{cell.best:.2f}" + ("" if np.isnan(published) else f" ({published:.2f})")

    rows = [[name, *map(beside_paper, row, (*PAPER[name], np.nan))] for name, row in cells.items()]
    best = np.array([[cell.best for cell in row] for row in cells.values()])
    title = (
        "Protocol A, the paper's: settings tuned on the test rows (the paper's figure in brackets)"
    )
    print_table(title, ["Data", *COLUMNS], rows + summary(best))
    rows = [[name, *(f"{c.honest:.2f}" for c in row)] for name, row in cells.items()]
    honest = np.array([[cell.honest for cell in row] for row in cells.values()])
    title = "Protocol B: settings chosen inside the training data"
    print_table(title, ["Data", *COLUMNS], rows + summary(honest))
    worse = [
        [name, method, f"{cell.best:.2f} ± {cell.standard_error:.2f}", f"{published:.2f}"]
        for name, row in cells.items()
        for method, cell, published in zip(paper_runs.SVMS, row, PAPER[name], strict=False)
        if cell.best - cell.standard_error > published
    ]
    title = "SVM cells more than one standard error above the paper's, under protocol A"
    print_table(title, ["Data", "Method", "Ours", "Paper"], worse)


def sweep(method: str, name: str, folds: list[Split]) -> dict[str, list[float]]:
    learner = paper_runs.make(method, name)
    return {
        label: np.mean([paper_runs.errors(learner, grid, s) for s in folds], axis=0).tolist()
        for label, grid in SWEEPS.items()
    }


def print_sweeps(sweeps: dict[str, list[dict[str, list[float]]]]) -> None:
    for place, (label, grid) in enumerate(SWEEPS.items()):
        means = {m: np.mean([each[label] for each in sets], axis=0) for m, sets in sweeps.items()}
        rows = [[method, *(f"{100 * e:.2f}" for e in errors)] for method, errors in means.items()]
        title = f"Mean error in % against {label}, over the sets of up to {paper_runs.SMALL:,} rows"
        print_table(title, [label, *(f"{setting[place]:g}" for setting in grid)], rows)


def print_times(times: dict[str, list[dict[str, Any]]]) -> None:
    rows = [[name, *(f"{t['seconds']:.2f}" for t in row)] for name, row in times.items()]
    print_table("Seconds for one whole fit at the default settings", ["Data", *METHODS], rows)
    seconds = dict(
        zip(
            METHODS,
            np.array([[t["seconds"] for t in row] for row in times.values()]).T,
            strict=True,
        )
    )
    rows = []
    for slow, fast, claim in (("itml", "doublet_svm", 2000), ("lmnn", "triplet_svm", 100)):
        ratios = seconds[slow] / seconds[fast]
        spread = f"{ratios.min():.1f} to {ratios.max():.1f}"
        rows.append([f"{slow} / {fast}", f"{np.median(ratios):.1f}", spread, f"about {claim}"])
    print_table("Ratios of training times", ["Ratio", "Median", "Range", "Paper"], rows)


def main() -> None:
    parser = arguments(__doc__)
    parts = ("errors", "sweeps", "times")
    parser.add_argument("--quick", action="store_true", help="three small sets, and m₁ = m₂ = 2")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--sets", nargs="+", choices=PAPER_SETS)
    options = parser.parse_args()
    folder = options.out / ("paper-quick" if options.quick else "paper")
    cells, times = {}, {}
    sweeps: dict[str, list[Any]] = {}
    for name in options.sets or (QUICK_SETS if options.quick else PAPER_SETS):
        folds = list(splits(options.data, name))
        if "errors" in options.parts:
            cells[name] = [error_cell(folder, m, name, folds, options.quick) for m in COLUMNS]
        if "sweeps" in options.parts and len(folds[0].y) <= paper_runs.SMALL:
            for method in paper_runs.SVMS:
                run = functools.partial(sweep, method, name, folds)
                result = remembered(folder / f"{name}-{method}-sweeps.json", run)
                sweeps.setdefault(method, []).append(result)
        if "times" in options.parts:
            times[name] = [
                remembered(
                    folder / f"{name}-{m}-time.json",
                    functools.partial(paper_runs.time_fit, m, name, folds[0]),
                )
                for m in METHODS
            ]
    print_machine()
    print("1-NN test errors in %.")
    for results, show in ((cells, print_errors), (sweeps, print_sweeps), (times, print_times)):
        if results:
            show(results)


if __name__ == "__main__":
    main()
