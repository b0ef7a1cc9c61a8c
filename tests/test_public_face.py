"""What ``help()`` shows, and what the core may not know."""

import ast
import doctest
import inspect
import re
from pathlib import Path

import pytest

import kcml_framework
from kcml_framework import registered
from kcml_framework.registry import KINDS
from kcml_plugins import methods

METHODS = [getattr(methods, name) for name in methods.__all__]
CORE = (
    "MetricLearner",
    "MetricLearnerCV",
    "PairClassifier",
    "TripletClassifier",
    "QuadrupletClassifier",
    "Euclidean",
)
ESTIMATORS = METHODS + [getattr(kcml_framework, name) for name in CORE]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_help_describes_every_parameter_once(estimator):
    section = estimator.__doc__.split("Parameters\n---")[1].split("Attributes\n---")[0]
    entries = re.findall(r"^(\w+(?:, \w+)*) : .*\n +\S", section, re.MULTILINE)
    names = [name for entry in entries for name in entry.split(", ")]
    assert sorted(names) == sorted(inspect.signature(estimator).parameters)
    assert "metric_ : Metric" in estimator.__doc__
    assert estimator not in METHODS or "References\n---" in estimator.__doc__


@pytest.mark.filterwarnings("ignore:The constraints are separable")
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_example_in_help_uses_the_class_and_runs(estimator):
    name = estimator.__name__
    example = doctest.DocTestParser().get_doctest(
        estimator.__doc__, {name: estimator}, name, None, 0
    )
    assert any(f"{name}(" in step.source for step in example.examples)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_the_core_names_no_plugin_except_in_released_defaults():
    entries = [item for kind in KINDS for item in registered(kind).items()]
    # "none" is also a word of the command line.
    names = {name for name, _ in entries} - {"none"}
    classes = re.compile(r"\b(" + "|".join(method.__name__ for method in METHODS) + r")\b")
    found = {
        (path.name, node.value)
        for path in Path(kcml_framework.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        if node.value in names or classes.search(node.value)
    }
    assert found == {
        ("method.py", "frobenius"),
        ("method.py", "hinge"),
        ("method.py", "nearest_triplets"),
    }


def test_plumbing_is_listed_only_in_extend():
    for name in ("blocks", "checked", "kernel", "log", "parallel_map", "Monitor", "Task"):
        assert name not in kcml_framework.__all__
        assert getattr(kcml_framework, name) is getattr(kcml_framework.extend, name)
