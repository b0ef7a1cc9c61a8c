"""What a study found: its folds, means, ranks and tests, and their tables, diagram and page."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kcml_framework.evaluation import plots
from kcml_framework.evaluation.page import html_list, html_picture, html_table, write_page
from kcml_framework.evaluation.studies import ranking
from kcml_framework.evaluation.studies.formats import latex_table, markdown_table
from kcml_framework.support.checks import check_choice
from kcml_framework.support.files import refuse_inputs, replacing
from kcml_framework.support.messages import amount, counted
from kcml_framework.support.types import Mask, PathLike
from kcml_framework.tables.writing import TableResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NUMBERS = ("error", "standard_error", "weight", "repeats", "fit_seconds", "tuning_seconds", "gap")
_COLUMNS = (
    "dataset",
    "method",
    "fold",
    *_NUMBERS,
    "converged",
    "chosen",
    "failure",
    "warning",
    "versions",
)
_VERSUS_ROWS = {"W/T/L": "{wins}/{ties}/{losses}", "p": "{p:.2g}", "Holm's p": "{holm_p:.2g}"}
_OUTPUTS = (
    "errors.md",
    "errors.tex",
    "errors.csv",
    "folds.csv",
    "pairwise.csv",
    "ranks.pdf",
    "index.html",
)


def check_folder(folder: PathLike, inputs: Sequence[Path]) -> None:
    """Refuse a folder in which a study's results would replace one of its inputs."""
    for name in _OUTPUTS:
        refuse_inputs(Path(folder, name), inputs)


@dataclass(frozen=True, eq=False)
class StudyResult:
    """What :meth:`Study.run` gives.

    Attributes
    ----------
    folds : pandas.DataFrame
        A row for each ``dataset``, ``method`` and ``fold``. It has the ``error`` and its
        ``standard_error`` over the test cases; their number or total ``weight``, and how many
        folds test each, as ``repeats``; the ``chosen`` settings; ``fit_seconds`` and
        ``tuning_seconds``; ``converged`` and the proven ``gap``; any ``failure`` and first
        ``warning``; and the ``versions`` of the packages that the method came from.
    measure : str
        What the errors are of, in words.
    notes : dict
        For each data set, what it is and what was decided in reading it.
    legend : list of str
        Says which distance each Euclidean method is.
    inputs : list of paths
        The files that the data came from, which :meth:`write` will not replace.
    subject : str or None
        The method that the tables and the summary show against the rest, if the study named one.
    """

    folds: Any
    measure: str
    notes: dict[str, list[str]]
    legend: Sequence[str] = ()
    inputs: Sequence[Path] = ()
    subject: str | None = None

    @classmethod
    def of(
        cls, rows: list[dict[str, Any]], measure: str, notes: dict[str, list[str]], **rest: Any
    ) -> "StudyResult":
        """Return the result of these folds. One that failed has no figures."""
        import pandas as pd

        usual = {"failure": "", "chosen": {}, "weight": 1, "repeats": 1}
        folds = pd.DataFrame([usual | row for row in rows], columns=_COLUMNS)
        return cls(folds.astype(dict.fromkeys(_NUMBERS, float)), measure, notes, **rest)

    @cached_property
    def errors(self) -> Any:
        """The errors over all test cases, as data sets × methods. NaN if any fold failed."""
        return self._table(lambda folds: np.average(folds.error, weights=folds.weight))

    @cached_property
    def standard_errors(self) -> Any:
        """Their standard errors: over the folds or over the test cases, whichever is larger.

        Folds share training rows, so these understate how much a new sample would differ.
        """
        return self._table(_standard_error)

    @cached_property
    def ranks(self) -> Any:
        """Each method's mean rank, as a Series. 1 is best, and a failure is last."""
        import pandas as pd

        means = ranking.ranks_of(self.errors.to_numpy()).mean(axis=0)
        return pd.Series(means, self.errors.columns, name="mean rank")

    @cached_property
    def friedman_p(self) -> float:
        """The p-value of Friedman's test that all methods rank alike. It needs three methods."""
        return ranking.friedman_p(self.errors.to_numpy())

    @cached_property
    def pairwise_p(self) -> Any:
        """Wilcoxon's signed-rank p-values with Holm's correction, as methods × methods."""
        import pandas as pd

        names = self.errors.columns
        return pd.DataFrame(ranking.pairwise_p(self.errors.to_numpy()), names, names)

    def versus(self, name: str) -> Any:
        """Compare one method with each of the others, over the data sets.

        Fewer tests need less correction, so this can show what ``pairwise_p`` cannot. It is fair
        only for a method that was named before the errors were seen.

        Parameters
        ----------
        name : str
            The method.

        Returns
        -------
        pandas.DataFrame
            A row for each other method. It has the named method's ``wins``, ``ties`` and
            ``losses``; Wilcoxon's two-sided ``p``; and ``holm_p``, corrected for just these tests.
        """
        import pandas as pd

        names = self.errors.columns
        check_choice("method", name, list(names))
        figures = ranking.versus(self.errors.to_numpy(), names.get_loc(name))
        return pd.DataFrame(figures, names.drop(name))

    @property
    def summary(self) -> list[str]:
        """Sentences on what the tests show, or why they can show nothing, and on failures."""
        n_datasets, n_methods = self.errors.shape
        best = self.ranks.idxmin()
        n_tests = math.comb(n_methods, 2)
        p = self.pairwise_p[best]
        claim = f"{best} ranks best"
        if self.subject:
            n_tests = n_methods - 1
            p = self.versus(self.subject).holm_p
            claim = f"{self.subject} is tested against each other method"
        lines = []
        fewest = ranking.fewest_datasets(n_tests)
        if not np.isnan(self.friedman_p):
            verdict = "differ" if self.friedman_p < ranking.LEVEL else "are not shown to differ"
            rough = ", which is rough for so few data sets" if n_datasets < fewest else ""
            lines.append(
                f"By Friedman's test the methods {verdict} (p = {self.friedman_p:.2g}{rough})."
            )
        if n_datasets < fewest:
            lines.append(
                "There are too few data sets for a test to tell two methods apart: "
                f"{n_methods} methods need {fewest}, even if one wins on all, and this has "
                f"{n_datasets}."
            )
        elif n_tests:
            beaten = ", ".join(p.index[p < ranking.LEVEL]) or "no other method"
            lines.append(
                f"{claim}. By Wilcoxon's test with Holm's correction, at {ranking.LEVEL:.0%}, it "
                f"differs from {beaten}."
            )
        failed = self.folds[self.folds.failure != ""]
        for (method, dataset), folds in failed.groupby(["method", "dataset"], sort=False):
            lines.append(
                f"{method} failed on {dataset}, and ranks last there. {folds.failure.iloc[0]}"
            )
        return lines

    @property
    def heading(self) -> str:
        """What the table's cells are."""
        what = f"{self.measure} in %" if self._in_percent else "score, of which higher is better"
        return f"{what}, with its standard error"

    @property
    def _in_percent(self) -> bool:
        """Whether the errors are shares, which those of a user's own scorer need not be."""
        outside = ((self.errors < 0) | (self.errors > 1)).any(axis=None)
        return not (outside and self.measure == "1 - score")

    @property
    def _caption(self) -> str:
        sentences = [f"The {self.heading}."] * (not self._in_percent) + list(self.legend)
        if self.subject:
            sentences.append(
                f"W/T/L counts the wins, ties and losses of {self.subject} against each other "
                "method. The p-values are Wilcoxon's, before and after Holm's correction."
            )
        return " ".join(sentences)

    def cells(self) -> tuple[list[list[str]], Mask]:
        """Return the table that ``heading`` names as rows of text, and each row's best cells."""
        errors = self.errors
        means = errors.mean(skipna=False)

        def cell(error: float, spread: float = np.nan) -> str:
            if np.isnan(error):
                return "failed"
            figures = [error, spread] if self._in_percent else [1 - error, spread]
            spell = (lambda each: f"{100 * each:.2f}") if self._in_percent else amount
            return " ± ".join(spell(each) for each in figures if not np.isnan(each))

        rows = [["Data set", *errors.columns]]
        rows += [
            [name, *map(cell, errors.loc[name], self.standard_errors.loc[name])]
            for name in errors.index
        ]
        rows += [["Mean", *map(cell, means)], ["Mean rank", *map("{:.2f}".format, self.ranks)]]
        if self.subject:
            tests = self.versus(self.subject).to_dict("index")
            for title, form in _VERSUS_ROWS.items():
                texts = {name: form.format(**tests[name]) for name in tests}
                rows.append([title, *(texts.get(name, "") for name in errors)])
        values = np.vstack([errors, means, self.ranks / 100])
        values = values.round(4 if self._in_percent else 12)
        best = values == np.fmin.reduce(values, axis=1, keepdims=True)
        return rows, np.pad(best, ((1, len(rows) - 1 - len(best)), (1, 0)))

    def to_markdown(self, versus: str | None = None) -> str:
        """Return the table of errors in %, with their standard errors and the mean ranks.

        Given a method's name, or if the study named one, the table ends with its :meth:`versus`.
        """
        shown = self._about(versus)
        return markdown_table(*shown.cells(), shown._caption)

    def to_latex(self, versus: str | None = None) -> str:
        """Return the same table as a ``tabular``, which needs no package and fits a page."""
        shown = self._about(versus)
        return latex_table(*shown.cells(), shown._caption, n_datasets=len(self.errors))

    def _about(self, versus: str | None) -> "StudyResult":
        return self if versus is None else replace(self, subject=versus)

    def plot_ranks(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the critical-difference diagram on these axes, or on a new figure."""
        ranks, runs, pairs = self._diagram
        return plots.plot_critical_difference(ranks, runs, ax, pairs)

    @cached_property
    def _diagram(self) -> tuple[dict[str, float], list[tuple[int, int]], list[tuple[int, int]]]:
        order = self.ranks.sort_values(kind="stable")
        p_values = self.pairwise_p.loc[order.index, order.index].to_numpy()
        return order.to_dict(), ranking.alike_runs(p_values), ranking.alike_apart(p_values)

    @property
    def _diagram_size(self) -> tuple[float, float]:
        ranks, runs, pairs = self._diagram
        return plots.diagram_size(ranks, len(runs) + len(pairs))

    def write(self, folder: PathLike, versus: str | None = None) -> None:
        """Write ``index.html``, the table as ``errors.md``, ``.tex`` and ``.csv``, and more.

        Parameters
        ----------
        folder : str or path
            It also gets ``folds.csv``, ``pairwise.csv``, and the diagram as ``ranks.pdf``.
        versus : str, default=None
            A method that the page and the tables show against the rest. None takes the study's.
        """
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        check_folder(folder, self.inputs)
        shown = self._about(versus)
        folder = Path(folder)
        texts = {"errors.md": shown.to_markdown(), "errors.tex": shown.to_latex()}
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            with replacing(folder / name) as stream:
                stream.write(text.encode())
        for name, frame in (("errors", self.errors), ("pairwise", self.pairwise_p)):
            _write_csv(frame.reset_index(allow_duplicates=True), folder / f"{name}.csv")
        _write_csv(self.folds, folder / "folds.csv")
        figure = Figure(self._diagram_size, layout="constrained")
        self.plot_ranks(figure.subplots())
        # Publishers refuse the Type 3 fonts that matplotlib embeds by default.
        with replacing(folder / "ranks.pdf") as stream, rc_context({"pdf.fonttype": 42}):
            figure.savefig(stream, format="pdf", bbox_inches="tight")
        shown._write_page(folder / "index.html")

    def _table(self, cell: Any) -> Any:
        """Return a number for the folds of each data set and method, in the study's order."""
        folds = self.folds
        numbers = folds.groupby(["dataset", "method"])[list(_NUMBERS)].apply(cell).unstack()
        return numbers.loc[folds.dataset.unique(), folds.method.unique()]

    def _write_page(self, path: Path) -> None:
        (heading, *rows), best = self.cells()
        folds = self.folds
        p_values = self.pairwise_p
        caption = (
            "Further left is better. A bar joins methods that the tests do not tell apart, and a "
            "dotted line joins just the two at its ends."
        )
        parts = [
            html_list(self.summary),
            f"<h2>The {escape(self.heading)}</h2>",
            html_table(heading, rows, best[1:]),
            f"<p>{escape(self._caption)}</p>",
            html_picture(self.plot_ranks, caption, self._diagram_size),
            "<h2>Pairwise p-values, by Wilcoxon's test with Holm's correction</h2>",
            _html_numbers(p_values.mask(np.eye(len(p_values)) > 0), ".2g", ranking.LEVEL),
            "<h2>Median seconds for one fit, without its tuning</h2>",
            _html_numbers(self._table(lambda each: each.fit_seconds.dropna().median()), ".3g"),
        ]
        chosen = []
        warned = []
        for (method, dataset), own in folds.groupby(["method", "dataset"], sort=False):
            settings = (", ".join(f"{n}={v}" for n, v in each.items()) for each in own.chosen)
            text, count = Counter(settings).most_common(1)[0]
            if text:
                chosen.append(f"{method} on {dataset}: {text} ({count} of {len(own)})")
            if said := list(filter(None, own.warning)):
                warned.append(f"{method} on {dataset}, in {counted(len(said), 'fold')}: {said[0]}")
        versions = {f"{name} {number}" for each in folds.versions for name, number in each.items()}
        data = [f"{name}: {' '.join(notes)}" for name, notes in self.notes.items()]
        lists = {
            "The settings most often chosen": chosen,
            "Warnings": warned,
            "The data": data,
            "Versions": sorted(versions),
        }
        parts += [f"<h2>{title}</h2>{html_list(texts)}" for title, texts in lists.items() if texts]
        size = f"{counted(len(p_values), 'method')} on {counted(len(self.notes), 'data set')}."
        write_page(path, "A study of metrics", size, parts)


def _write_csv(frame: Any, path: Path) -> None:
    TableResult(list(frame.items())).write(path)


def _html_numbers(frame: Any, form: str, marked_below: float = 0.0) -> str:
    texts = frame.map(lambda each: "" if np.isnan(each) else format(each, form))
    marked = np.pad(frame < marked_below, ((0, 0), (1, 0)))
    return html_table(["", *frame], list(texts.itertuples()), marked)


def _standard_error(folds: Any) -> float:
    """Return the larger of the folds' own, and that of one sample of all their test cases."""
    shares = folds.weight / folds.weight.sum()
    between = (folds.error - shares @ folds.error) ** 2 / folds.weight
    variance = shares**2 @ (folds.standard_error**2 + between)
    # A case that several folds test is still one case.
    return float(
        np.sqrt(np.fmax(variance, folds.error.sem(skipna=False) ** 2) * folds.repeats.iloc[0])
    )
