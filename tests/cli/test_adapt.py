"""``kcml adapt``, and what ``transform`` and ``export`` make of its model."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cases import search
from kcml_framework import Metric, search_scores
from kcml_plugins.methods import SearchAdapter

Q, D = search(60)
ADAPT = "adapt q.npy d.npy -o model.npz"
MATCHES, GRADES = np.r_[np.c_[:60, :60], [[0, 1], [2, 3]]], np.r_[np.full(60, 2), 1, 0]


@pytest.fixture(autouse=True)
def files(wine):
    np.save("q.npy", Q)
    np.save("d.npy", D)
    for name in "qd":
        Path(f"{name}.txt").write_text("".join(f"{name},{row}\n" for row in range(60)))


def test_it_prints_held_out_scores_and_saves_the_fit_on_all_queries(kcml):
    output = kcml(f"{ADAPT} --n-components 6 -C 1").stdout
    before, after = map(float, re.search(r"nDCG@10 +([\d.]+)% +([\d.]+)%", output).groups())
    assert before == pytest.approx(100 * search_scores(Q, D).ndcg, abs=0.05)
    assert after > before + 20
    assert "60 held-out queries" in output
    assert "nothing to gain" not in output
    assert "chance" not in output
    expected = SearchAdapter(6, C=1).fit(Q, D)
    assert_array_equal(Metric.load("model.npz").components, expected.components_)
    kcml("transform model.npz d.npy -o out.npy")
    assert_allclose(np.load("out.npy"), expected.transform_documents(D))
    assert "search_adapter" in kcml("inspect model.npz").stdout


@pytest.mark.parametrize(
    ("header", "line", "options"),
    [
        ("", "{} 0 {} {}", ""),
        ("query,document,relevance\n", "{},{},{}", ""),
        ("", "q,{}\tQ0\td,{}\t{}", "--query-ids q.txt --document-ids d.txt"),
        (
            "query-id\tcorpus-id\tscore\n",
            "q,{}\td,{}\t{}",
            "--query-ids q.txt --document-ids d.txt",
        ),
    ],
)
def test_trec_beir_and_plain_matches_are_the_same(kcml, header, line, options):
    lines = [line.format(*pair, grade or -2) for pair, grade in zip(MATCHES, GRADES, strict=True)]
    Path("qrels").write_text(header + "\n".join(lines))
    kcml(f"{ADAPT} --matches qrels {options}")
    expected = SearchAdapter().fit(Q, D, MATCHES, GRADES).components_
    assert_array_equal(Metric.load("model.npz").components, expected)


def test_tables_bring_their_own_ids(kcml):
    for name, rows in (("q", Q), ("d", D[::-1])):
        ids = [f"{name}{row}" for row in (range(60) if name == "q" else range(59, -1, -1))]
        pd.DataFrame(rows).add_prefix("e").assign(id=ids).to_csv(f"{name}.csv", index=False)
    Path("pairs.txt").write_text("".join(f"q{row} d{row}\n" for row in range(60)))
    kcml("adapt q.csv d.csv --matches pairs.txt -o model.npz")
    expected = SearchAdapter().fit(Q, D[::-1], np.c_[:60, 59:-1:-1]).components_
    assert_allclose(Metric.load("model.npz").components, expected, atol=1e-4)
    kcml("transform model.npz d.csv -o out.csv")
    assert pd.read_csv("out.csv")["id"].tolist() == ids


def test_rows_that_do_not_match_are_suspected(kcml):
    np.save("d.npy", search(60, seed=1)[1])
    assert "little better than chance. Check that row i matches" in kcml(ADAPT).stdout


def test_with_nothing_to_gain_it_says_so_and_changes_no_ranking(kcml):
    output = kcml("adapt d.npy d.npy --side query -o model.npz").stdout
    assert "nothing to gain" in output
    metric = Metric.load("model.npz")
    assert_array_equal(metric.to_affine()[0], np.eye(12))
    assert "--rows queries" in kcml("transform model.npz d.npy -o out.npy", 1).stderr
    kcml("transform model.npz q.npy --rows queries -o out.npy")
    assert_allclose(np.load("out.npy"), Q / np.linalg.norm(Q, axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("qrels", "options", "message"),
    [
        ("0 0\n1 60\n", "", "line 2: d.npy has no document '60'"),
        ("q7 d7 1\nq8 d8 1\n", "", "line 1: q.npy has no query 'q7'.*--query-ids"),
        ("0,0,1\n1,1,high\n", "", "line 2: the relevance 'high'"),
        ("0 Q0 0 1 0.9 run\n", "", "6 cells"),
        ("0 0\n", "", "too few for 2 folds"),
        ("0 0\n1 1\n", "--query-ids qrels", "qrels has 2 lines, but q.npy has 60 rows"),
        ("0 0\n1 1\n", "--side query --n-components 3", "leaves the documents"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(kcml, qrels, options, message):
    Path("qrels").write_text(qrels)
    assert re.search(
        message, " ".join(kcml(f"{ADAPT} --matches qrels {options}", 1).stderr.split())
    )
    assert not Path("model.npz").exists()


def test_other_commands_point_the_way(kcml):
    line = "fit wine.csv --label cultivar -o model.npz"
    assert "kcml adapt" in kcml(f"{line} --method search_adapter", 1).stderr
    kcml(line)
    assert ".onnx" in kcml("export model.npz -o model.pt", 1).stderr
