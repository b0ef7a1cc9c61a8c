import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest

from kcml_framework import (
    Metric,
    ReadOptions,
    TupleFile,
    adapt_embeddings,
    compare_table,
    explain_table,
    find_neighbors,
    fit_table,
    predict_table,
    score_pairs,
    transform_table,
)
from kcml_plugins.methods import TripletSVM

FIT = "fit wine.csv --label cultivar -o model.npz"


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        (f"{FIT} --tune --method lmnn", 2, "--method with --tune"),
        (f"{FIT} --tune -C 2", 2, "-C with --tune"),
        (f"{FIT} --clean --pairs wine.csv", 2, "--clean with pairs"),
        (f"{FIT} --method rca --time-limit 5", 2, "--time-limit with the method 'rca'"),
        (f"{FIT} --method lmnn --loss hinge", 2, "--loss with --method"),
        (f"{FIT} --psd project", 2, "both --regularizer and --loss"),
        (f"{FIT} --scoring map_at_r", 2, "--scoring without --tune"),
        (f"{FIT} --method kernel_classifier -C 2", 2, "no such setting"),
        (f"{FIT} --pairs wine.csv --triplets wine.csv", 2, "--pairs or --triplets, and not both"),
        (f"{FIT} --target alcohol", 2, "--target alone, and not with --label"),
        (f"{FIT} --target alcohol --auto --log-target", 2, "--target alone"),
        ("fit wine.csv --target alcohol --pairs wine.csv -o model.npz", 2, "--target alone"),
        (f"{FIT} --rows-by id", 2, "go with --pairs or --triplets"),
        ("score wine.csv wine.csv", 2, "Missing option '--pairs'"),
        (f"{FIT} --method lmn", 1, "'lmnn'"),
        (f"{FIT} --tune --jobs 0", 2, "-1 for every core"),
        (f"{FIT} -C 0", 1, "-C must"),
        ("fit wine.csv -o model.npz", 1, "--label"),
        ("fit wine.csv --label cultivars -o model.npz", 1, "Did you mean 'cultivar'"),
        ("fit wine.csv --label cultivar -o ./wine.csv", 1, "also an input"),
        ("fit wine.csv --label absent -o no/model.npz", 1, "does not exist"),
        ("transform wine.csv wine.csv -o out.txt", 1, "end its name with .csv"),
        ("inspect wine.csv", 1, "wine.csv"),
        ("inspect absent.npz", 2, "does not exist"),
        ("compare --label last", 2, "without a DATA file"),
        ("compare --pca 14", 1, "at most 13"),
        ("compare --folds 99", 1, "Lower --folds"),
        ("compare --k 999", 1, "Lower it"),
        ("compare --method all --method lmnn", 2, "alone"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_no_file(kcml, line, status, words):
    before = Path("wine.csv").read_bytes()
    result = kcml(line, status)
    assert words in result.stderr and result.stderr.count("Error:") == 1 and not result.stdout
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_two_kinds_of_supervision_are_refused_in_python_too(kcml):
    with pytest.raises(ValueError, match="`pairs` or `triplets`, and not both"):
        TupleFile(pairs="wine.csv", triplets="wine.csv")
    with pytest.raises(ValueError, match="`target` alone"):
        fit_table("wine.csv", "cultivar", target="alcohol")
    with pytest.raises(ValueError, match="`target` alone"):
        fit_table("wine.csv", target="alcohol", tuples=TupleFile(pairs="wine.csv"))
    kcml(FIT)
    with pytest.raises(ValueError, match="`label` or `target`, and not both"):
        predict_table("model.npz", "wine.csv", label="cultivar", target="alcohol")
    kcml("predict model.npz wine.csv --label cultivar --target alcohol", 2)


ON_WINE = ("model.npz", "wine.csv")


@pytest.mark.parametrize(
    ("call", "arguments", "name", "value"),
    [
        (predict_table, ON_WINE, "k", -1),
        (explain_table, ON_WINE, "k", 0),
        (find_neighbors, ON_WINE, "k", 0),
        (find_neighbors, ON_WINE, "within", -1),
        (find_neighbors, ON_WINE, "within", float("nan")),
        (find_neighbors, ON_WINE, "label", "cultivr"),
        (find_neighbors, (*ON_WINE, "copy.csv"), "label", "cultivr"),
        (transform_table, (*ON_WINE, "out.csv"), "rows", "document"),
        (score_pairs, (*ON_WINE, "pairs.csv"), "rows_by", "ID"),
        (score_pairs, (*ON_WINE, "pairs.csv"), "constraints_header", 0),
        (compare_table, (), "pca", -1),
        (compare_table, (), "label", "cultivr"),
        (adapt_embeddings, ("wine.csv", "wine.csv"), "general_documents", "wine.csv"),
        (ReadOptions, (), "header", 0),
        (Metric.from_matrix, ([[1, 0], [0, 1]],), "n_components", -1),
        (Metric.from_matrix([[1]]).pair_statistic, ([[[0], [1]]],), "rule", "ratio"),
    ],
)
def test_python_refuses_a_wrong_value_by_its_name(kcml, call, arguments, name, value):
    kcml(f"{FIT} --no-hold-out")
    Path("copy.csv").write_bytes(Path("wine.csv").read_bytes())
    Path("pairs.csv").write_text("3,5,same\n4,90,different\n")
    with pytest.raises(ValueError, match=rf"`{name}`|Unknown {name}"):
        call(*arguments, **{name: value})


def test_one_of_two_tables_may_lack_the_label(kcml):
    kcml(f"{FIT} --no-hold-out")
    table = pd.read_csv("wine.csv").rename(columns={"cultivar": "grape"})
    bare = table.drop(columns="grape")
    asked = find_neighbors("model.npz", table, bare, label="grape").to_frame()
    searched = find_neighbors("model.npz", bare, table, label="grape").to_frame()
    assert (asked.columns[-1], searched.columns[-1]) == ("grape", "neighbor_grape")


def test_one_method_may_be_named_without_a_list():
    assert compare_table(methods="rca", folds=2).methods == ["rca"]


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        (MemoryError(), 1, "The memory ran out."),
        (ModuleNotFoundError("needs torch"), 1, "needs torch"),
        (OSError(28, "No space left"), 1, "Error: No space left."),
        (KeyboardInterrupt(), 130, "Interrupted."),
    ],
)
def test_a_fit_that_is_cut_short_keeps_the_old_model(kcml, monkeypatch, error, status, words):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(TripletSVM, "optimise", fail)
    Path("model.npz").write_text("old")
    assert words in kcml(FIT, status).stderr
    assert Path("model.npz").read_text() == "old"


@pytest.mark.filterwarnings("default::sklearn.exceptions.ConvergenceWarning")
def test_a_warning_is_one_plain_line(kcml):
    result = kcml(f"{FIT} --max-iter 1 --tol 1e-12")
    _, warning = result.stderr.splitlines()
    assert warning.startswith("Warning: Solver") and "without converging" in result.stdout


def test_a_closed_pipe_gives_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "kcml_framework.cli", "plugins"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert result.returncode == 141 and len(result.stderr.splitlines()) == 1


def test_version(kcml):
    assert kcml("--version").stdout == f"kcml {version('kcml')}\n"
