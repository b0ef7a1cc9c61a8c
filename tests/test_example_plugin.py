"""The example plugin, installed as its users would install it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.datasets import load_wine

from kcml_framework import Metric

PLUGIN = Path(__file__).parents[1] / "examples" / "plugin"
USE = """
import json, runpy, sys
from sklearn.datasets import load_wine
from kcml_framework import MetricLearner
from kcml_framework import registered
from kcml_framework.registry import resolve

X, y = load_wine(return_X_y=True)
learners = resolve("method", "pseudo_huber"), MetricLearner(loss="pseudo_huber_hinge")
solutions = [learner.fit(X, y).solution_ for learner in learners]
entries = registered("method")["pseudo_huber"], registered("loss")["pseudo_huber_hinge"]
own_tests = [test for name, test in runpy.run_path(sys.argv[1]).items() if name.startswith("test_")]
for test in own_tests:
    test()
print(json.dumps({
    "sources": [entry.source for entry in entries],
    "gaps": [solution.gap for solution in solutions],
    "objectives": [solution.objective for solution in solutions],
    "n_own_tests": len(own_tests),
}))
"""


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_installed_plugin_is_found_fits_and_passes_its_own_tests(tmp_path):
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir")
    python("-m", "pip", "install", *offline, "--target", tmp_path, PLUGIN)
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    own_tests = PLUGIN / "tests" / "test_pseudo_huber.py"
    found = json.loads(python("-c", USE, own_tests, cwd=tmp_path, env=environment))
    assert found["sources"] == ["kcml-pseudo-huber"] * 2
    assert max(found["gaps"]) <= 1e-3
    assert found["objectives"][0] == found["objectives"][1]
    assert found["n_own_tests"] == 2


@pytest.mark.exhaustive
def test_the_installed_reducer_and_set_are_listed_and_fit_from_the_command_line(tmp_path):
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir")
    python(
        "-m", "pip", "install", *offline, "--target", tmp_path, PLUGIN.with_name("robust_plugin")
    )
    load_wine(as_frame=True).frame.to_csv(tmp_path / "wine.csv", index=False)
    line = "fit wine.csv --label target -o model.npz -C 300 --no-hold-out --loss hinge"
    parts = "--regularizer frobenius --reducer semideviation"
    place = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(tmp_path)}}
    python("-m", "kcml_framework.cli", *line.split(), *parts.split(), **place)
    made = Metric.load(tmp_path / "model.npz").provenance
    assert made["parameters"]["reducer"] == "semideviation"
    assert made["gap"] <= 1e-3
    assert "max_norm_ball" in python("-m", "kcml_framework.cli", "plugins", **place)
