import subprocess
import sys
import zipfile
from pathlib import Path


def test_the_wheel_holds_the_two_packages_and_nothing_else(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = wheel.namelist()
    packages = {name.split("/")[0] for name in names if ".dist-info" not in name}
    assert packages == {"kcml_framework", "kcml_plugins"}
    assert {"kcml_plugins/hooks.py", "kcml_framework/py.typed"} <= set(names)
