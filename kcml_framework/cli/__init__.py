"""The ``kcml`` command. It loads the library only when a command needs it."""

import functools
import pkgutil
from typing import Any

import click

__all__ = ["main"]

#: Each command's module, and its line in ``kcml --help``.
_COMMANDS = {
    "fit": ("fit", "Learn a metric or a predictor from a table, and save it."),
    "predict": ("apply", "Predict each row's class or number from labelled rows."),
    "neighbors": ("apply", "List each row's nearest rows, with their distances."),
    "explain": ("apply", "Measure how much each column matters."),
    "score": ("apply", "Measure pairs of rows, and judge whether they are alike."),
    "transform": ("apply", "Map the rows of a table through a model."),
    "adapt": ("adapt", "Adapt an encoder for search, from queries and their documents."),
    "export": ("describe", "Write a model's map in a form that another program runs."),
    "inspect": ("describe", "Show how a model was made, and which features it takes."),
    "compare": ("compare", "Compare methods by their error on held-out rows."),
    "study": ("study", "Compare methods over several data sets, as a paper does."),
    "plugins": ("describe", "List the installed methods and their parts."),
}


class _LazyGroup(click.Group):
    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        del self.commands

    @functools.cached_property
    def commands(self) -> dict[str, click.Command]:  # type: ignore[override]
        return {
            name: pkgutil.resolve_name(f"{__name__}.{module}:{name}_command")
            for name, (module, _) in _COMMANDS.items()
        }

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        from kcml_framework.cli.failures import plainly

        with plainly(ctx):
            return super().invoke(ctx)


@click.group(
    "kcml",
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="kcml", message="kcml %(version)s")
def main() -> None:
    """Learn a distance from labels, pairs, triplets or a search's matches. Try: kcml compare."""
