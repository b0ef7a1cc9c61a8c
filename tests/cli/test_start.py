import subprocess
import sys

from kcml_framework.cli import main

HELP = """
import sys
from kcml_framework.cli import main
main(["--help"], standalone_mode=False)
assert not {"numpy", "sklearn"} & set(sys.modules)
"""


def test_help_lists_every_command_and_loads_no_library():
    shown = subprocess.run([sys.executable, "-c", HELP], capture_output=True, text=True, check=True)
    listed = [line.split()[0] for line in shown.stdout.partition("Commands:\n")[2].splitlines()]
    assert listed == [command.name for command in main.commands.values()]
