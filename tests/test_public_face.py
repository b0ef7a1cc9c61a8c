"""What ``help()`` shows, and what the core may not know."""

import ast
import doctest
import inspect
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.datasets import load_wine

import kcml_framework
from cases import EVERY_METHOD, blobs
from kcml_framework import Method, extend, registered
from kcml_framework.evaluation import plots
from kcml_framework.learning.transformer import AUTHOR_HOOKS
from kcml_framework.registry import KINDS
from kcml_plugins import methods, metric_learn
from kcml_plugins.methods import TripletSVM

METHODS = [getattr(methods, name) for name in methods.__all__]
CORE = (
    "MetricLearner",
    "MetricLearnerCV",
    "PairClassifier",
    "TripletClassifier",
    "QuadrupletClassifier",
    "Euclidean",
    "MetricClassifier",
    "MetricRegressor",
)
ESTIMATORS = METHODS + [getattr(kcml_framework, name) for name in CORE]
DROP_INS = [getattr(metric_learn, name) for name in metric_learn.__all__]
DROP_INS = [each for each in DROP_INS if inspect.isclass(each) and issubclass(each, BaseEstimator)]
USED = (
    "fit",
    "transform",
    "predict",
    "score",
    "pair_d",
    "pair_score",
    "decision_f",
    "get_m",
    "calibrate",
    "bag_",
)


def user_functions():
    found = {getattr(kcml_framework, name) for name in kcml_framework.__all__}
    found |= {value for name, value in vars(plots).items() if name.startswith("plot_")}
    for owner in (*ESTIMATORS, *DROP_INS, kcml_framework.Metric):
        for name, value in inspect.getmembers(owner):
            if name.startswith(USED if issubclass(owner, BaseEstimator) else tuple("defglpst")):
                found |= {inspect.unwrap(value)} if name not in AUTHOR_HOOKS else set()
    own = (each for each in found if inspect.isfunction(each) and each.__module__[:4] == "kcml")
    # The fit_transform of tuples only refuses.
    own = (each for each in own if each.__qualname__ != "_TupleLearner.fit_transform")
    return sorted(own, key=lambda each: (each.__module__, each.__qualname__))


def described(documented):
    """Return the first line and the text of each parameter's entry in a docstring."""
    section = inspect.getdoc(documented).partition("Parameters\n---")[2].split("\n\n")[0]
    entries = re.findall(r"^(\w+(?:, \w+)*) : (.*)\n +(\S.*)", section, re.MULTILINE)
    return {name: rest for names, *rest in entries for name in names.split(", ")}


@pytest.mark.parametrize(
    "function", [*user_functions(), *ESTIMATORS, *DROP_INS, kcml_framework.TableEncoder]
)
def test_help_gives_each_argument_with_its_default_and_the_result(function):
    signature, entries = inspect.signature(function), described(function)
    arguments = {name: each for name, each in signature.parameters.items() if name != "self"}
    assert entries.keys() == arguments.keys()
    for name, argument in arguments.items():
        if argument.default is not argument.empty:
            shown = repr(argument.default).replace("'", '"').replace("slice(None, None, ", "slice(")
            assert shown in entries[name][0].partition("default=")[2].split(" and ")
    if inspect.isfunction(function) and signature.return_annotation is not None:
        assert "Returns\n---" in inspect.getdoc(function)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "value"), [("C", 0.01), ("tol", 1e-12), ("max_iter", 1), ("random_state", 1)]
)
@pytest.mark.parametrize("method", EVERY_METHOD.values())
def test_a_parameter_changes_the_fit_unless_help_says_that_it_does_not(method, name, value):
    if name not in method().get_params():
        pytest.skip("It has no such parameter.")
    random, y = np.random.RandomState(0), np.arange(90) % 3
    X = (random.randn(90, 8) + 2 * np.eye(3, 8)[y]) @ random.randn(8, 8)
    # Lists and directions are drawn at random only if some are left out.
    few = {"n_candidates": 12, "n_basis": 4}
    base = {key: few[key] for key in few.keys() & method().get_params().keys()}
    base = base if name == "random_state" else {}
    base |= {"C": {"tol": 1e-8}, "tol": {"tol": 0.5}}.get(name, {})
    # At SEAML's small C, one pass puts every multiplier at its bound.
    base |= {"C": 1.0} if (method.__name__, name) == ("SEAML", "max_iter") else {}
    # On so few rows, a cosine's own C leaves a fit one short step.
    base |= {"C": 1.0} if method().normalize else {}
    usual, changed = (method(**base | each).fit(X, y).solution_ for each in ({}, {name: value}))
    entry = re.search(rf"^{name} : .*((\n +.*)+)", method.__doc__, re.MULTILINE)[1]
    unchanged = (
        np.allclose(usual.M, changed.M, rtol=1e-2, atol=1e-9)
        if name == "C"
        else np.array_equal(usual.M, changed.M)
    )
    # A smooth fit can be exact even at the loose tol, and then a tight one only takes more steps.
    unchanged &= name != "tol" or usual.n_iter == changed.n_iter
    assert unchanged == ("No effect" in entry)


def test_an_estimator_lists_only_what_a_user_calls_and_its_hooks_still_work():
    learner = methods.TripletSVM()
    assert {"fit", "transform", "pair_distance", "C"} <= set(dir(learner))
    assert "make_miner" not in dir(learner)
    assert learner.make_miner().n_similar == 2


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
@pytest.mark.sampled
def test_the_example_in_help_uses_the_class_and_runs(estimator):
    name = estimator.__name__
    example = doctest.DocTestParser().get_doctest(
        estimator.__doc__, {name: estimator}, name, None, 0
    )
    assert any(f"{name}(" in step.source for step in example.examples)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_the_core_names_no_plugin_except_in_released_defaults():
    entries = [item for kind in KINDS for item in registered(kind).items()]
    # These are also words of the command line, of tables, of exports and of NumPy.
    names = {name for name, _ in entries} - {"none", "sum", "mean", "max", "cosine"}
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


def test_a_plugins_interface_can_be_learned():
    assert len(extend.__all__) <= 70
    assert not hasattr(kcml_framework, "Task")
    assert sum(callable(getattr(Method, name, None)) for name in AUTHOR_HOOKS) <= 12


def test_a_fit_builds_its_recipe_once():
    built = []

    class Counted(TripletSVM):
        def recipe(self):
            built.append(self.n_similar)
            return super().recipe()

    learner = Counted().fit(*blobs())
    learner.set_params(n_similar=1).fit(*blobs())
    assert built == [2, 1]


def test_a_fit_on_wine_enters_few_files():
    X, y = load_wine(return_X_y=True)
    files = set()
    TripletSVM().fit(X, y)  # The first fit also imports and compiles.
    sys.setprofile(lambda frame, *_: files.add(frame.f_globals.get("__name__", "")))
    try:
        TripletSVM().fit(X, y)
    finally:
        sys.setprofile(None)
    own = {name for name in files if name.startswith("kcml_")}
    assert "kcml_plugins.solvers.dual_cd" in own and len(own) <= 55
