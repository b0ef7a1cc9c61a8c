"""The ``kcml`` command."""

import click

from kcml_framework.cli.adapt import adapt_command
from kcml_framework.cli.apply import (
    explain_command,
    neighbors_command,
    predict_command,
    score_command,
    transform_command,
)
from kcml_framework.cli.compare import compare_command
from kcml_framework.cli.describe import export_command, inspect_command, plugins_command
from kcml_framework.cli.failures import PlainGroup
from kcml_framework.cli.fit import fit_command
from kcml_framework.cli.study import study_command

__all__ = ["main"]


@click.group(
    "kcml",
    cls=PlainGroup,
    commands=[
        compare_command,
        study_command,
        fit_command,
        predict_command,
        neighbors_command,
        score_command,
        explain_command,
        adapt_command,
        export_command,
        transform_command,
        inspect_command,
        plugins_command,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="kcml", message="kcml %(version)s")
def main() -> None:
    """Learn a distance from labels, pairs, triplets or a search's matches. Try: kcml compare."""
