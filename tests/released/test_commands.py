"""Every released command, argument and flag is still accepted."""

from importlib.metadata import entry_points

import click
import pytest

from released.commands import breaks, context_of, describe_command
from released.records import entries, recorded

COMMANDS = recorded("commands")


@pytest.mark.parametrize(("release", "line"), entries(COMMANDS))
def test_a_released_command_accepts_what_it_did(release, line):
    context = context_of(entry_points(group="console_scripts")["kcml"].load(), line)
    assert context is not None, f"{line} is gone"
    assert list(breaks(context, COMMANDS[release][line])) == []


def option(*flags, **settings):
    return click.Option(flags, **settings)


@pytest.mark.parametrize(
    ("released", "current", "fault"),
    [
        (option("--a", required=True), option("-a", "--a", required=True), None),
        (option("--a", type=click.Choice("xy")), option("--a"), None),
        (click.Argument(["a"]), click.Argument(["renamed"], required=False), None),
        (option("-a", "--a"), option("--a"), "-a is gone"),
        (option("--a/--no-a"), option("--a", is_flag=True), "--no-a is gone"),
        (option("--a", is_flag=True), option("--a"), "--a takes 1 values, not 0"),
        (option("--a", multiple=True), option("--a"), "--a can no longer be repeated"),
        (option("--a"), option("--a", required=True), "--a is now required"),
        (option("--a", type=float), option("--a", type=int), "--a no longer accepts 0.5"),
        (
            option("--a", type=click.Choice("xy")),
            option("--a", type=click.Choice("xz")),
            "--a no longer accepts y",
        ),
        (option("--help", is_flag=True), click.Argument(["a"]), "the new argument 1 is required"),
    ],
)
def test_the_guard_tells_a_wider_command_from_a_narrower_one(released, current, fault):
    old, new = (click.Context(click.Command("kcml", params=[each])) for each in (released, current))
    assert next(breaks(new, describe_command(old)), None) == fault
