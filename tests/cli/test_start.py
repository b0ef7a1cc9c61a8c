import os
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


def test_a_first_fit_of_a_small_table_compiles_one_loop(tmp_path):
    program = (
        "from sklearn.datasets import load_wine\n"
        "from kcml_plugins.methods import TripletSVM\n"
        "assert TripletSVM().fit(*load_wine(return_X_y=True)).solution_.converged"
    )
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=os.environ | cache, check=True)
    compiled = {path.name.split("-")[0] for path in tmp_path.rglob("*.nbi")}
    assert {name.rpartition("_")[0] for name in compiled} == {"_greedy._steps"}
