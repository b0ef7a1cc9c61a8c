"""``kcml plugins``."""

import re

import click

from kcml_framework.cli.terminal import show, show_table
from kcml_framework.registry import KINDS, registered


@click.command("plugins")
def plugins_command() -> None:
    """List the installed methods and their parts."""
    for number, kind in enumerate(KINDS):
        if number:
            show()
        entries = registered(kind).items()
        rows = [(name, entry.source, _summary(entry.part)) for name, entry in entries]
        show_table((kind, "from", ""), rows)


def _summary(part: type) -> str:
    paragraph = (part.__doc__ or "").strip().partition("\n\n")[0]
    return " ".join(re.sub(r":\w+:(?=`)|`~?", "", paragraph).split())
