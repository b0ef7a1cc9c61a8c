"""``kcml adapt``, and what ``transform`` and ``export`` make of its model."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cases import search
from kcml_framework import Metric, adapt_embeddings, search_scores
from kcml_framework.search.inputs import SearchReader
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
    assert "changes no ranking" not in output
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


IDS = "--query-ids q.txt --document-ids d.txt"


def printed(output, line="nDCG@10"):
    return [float(each) for each in re.findall(r"([\d.]+)%", re.search(f"{line}.*", output)[0])]


def fitted(kcml, qrels, options=""):
    Path("qrels").write_text(qrels)
    result = kcml(f"{ADAPT} --matches qrels --keep-fit {options}")
    return Metric.load("model.npz").components, result.output


def test_comments_and_mixed_spaces_are_read_as_trec_eval_does(kcml):
    lines = [f"q,{n} 0\td,{n}  1" if n % 2 else f"  q,{n}\t0 d,{n}\t1" for n in range(60)]
    found, _ = fitted(kcml, "\n".join(["# made by hand", *lines[:9], "#0 0 1 1", *lines[9:]]), IDS)
    assert_array_equal(found, SearchAdapter().fit(Q, D).components_)


def test_documents_that_the_corpus_lacks_are_skipped_unless_they_are_most(kcml):
    good = "".join(f"q,{n} 0 d,{n} 1\n" for n in range(60))
    found, output = fitted(
        kcml, good + "q,0 0 gone 1\n" + "".join(f"q,1 0 x{n} 0\n" for n in range(99)), IDS
    )
    assert_array_equal(found, SearchAdapter().fit(Q, D).components_)
    assert re.search("Skipped 100 lines .* 1 of them", output)
    Path("qrels").write_text(good + "".join(f"q,1 0 x{n} 1\n" for n in range(61)))
    assert "61 lines in all" in kcml(f"{ADAPT} --matches qrels {IDS}", 1).stderr


@pytest.mark.parametrize("count", [50, 60])
def test_matches_that_count_from_one_are_refused(kcml, count):
    order = np.random.RandomState(0).permutation(count)
    np.save("d.npy", np.vstack([Q[order], D[count:]]))
    np.savetxt("qrels", np.c_[order, :count] + 1, "%d")
    assert "misaligned" in kcml(f"{ADAPT} --matches qrels", 1).stderr


@pytest.mark.parametrize(("header", "option"), [("query,document,clicks\n", ""), ("", "--counts")])
def test_clicks_are_weights(kcml, header, option):
    clicks = 1 + np.arange(60) % 7
    found, _ = fitted(kcml, header + "".join(f"{n},{n},{clicks[n]}\n" for n in range(60)), option)
    assert_array_equal(found, SearchAdapter().fit(Q, D, sample_weight=clicks).components_)


def test_a_query_does_not_find_itself(kcml):
    np.save("d.npy", np.vstack([D, Q]))
    Path("d.txt").write_text(Path("d.txt").read_text() + Path("q.txt").read_text())
    _, output = fitted(kcml, "".join(f"q,{n} d,{n}\n" for n in range(60)), IDS)
    cosines = Q @ (rows := np.vstack([D, Q])).T / np.linalg.norm(rows, axis=1)
    ranks = (cosines > cosines.diagonal()[:, None]).sum(axis=1)  # Its own row is one of them.
    assert printed(output, "MRR")[0] == pytest.approx(
        100 * np.mean((ranks <= 10) / ranks), abs=0.05
    )
    assert printed(output, "MRR")[1] > 50
    assert "60 queries have the ID of a document" in output


def test_queries_count_towards_enough_and_not_matches(kcml):
    queries, documents = search(150)
    np.save("q.npy", queries)
    np.save("d.npy", documents.repeat(10, axis=0) + 0.1 * np.random.RandomState(0).randn(1500, 12))
    assert "On 150 held-out" in fitted(kcml, "".join(f"{n // 10} {n}\n" for n in range(1500)))[1]


def test_too_few_to_tell_is_not_no_gain_and_the_fit_can_be_kept():
    queries, documents = search(8, seed=3)
    cautious, kept = (adapt_embeddings(queries, documents, keep_fit=each) for each in (False, True))
    assert "8 queries are too few to tell" in cautious.summary[0]
    assert_array_equal(cautious.metric.components, np.eye(12))
    assert_array_equal(kept.metric.components, SearchAdapter().fit(queries, documents).components_)


def test_a_document_of_zeros_ranks_as_its_cosine_of_zero(kcml):
    np.save("d.npy", documents := D * (np.arange(60) != 7)[:, None])
    assert "1 document of zeros" in kcml(f"{ADAPT} --side query --keep-fit").stderr
    assert (
        "of zeros" in kcml("neighbors model.npz q.npy --reference d.npy --k 60 -o out.csv").stderr
    )
    metric, found = Metric.load("model.npz"), pd.read_csv("out.csv")
    lengths = np.maximum(np.linalg.norm(documents, axis=1), 1e-9)
    expected = np.argsort(-metric.transform_queries(Q) @ documents.T / lengths, axis=1)
    assert_array_equal(found["neighbor"].to_numpy().reshape(60, 60), expected)
    assert metric.distance(Q[0], documents[7]) == pytest.approx(2**0.5)


def test_enough_queries_choose_the_settings_and_test_queries_are_only_scored(kcml):
    queries, documents = search(600)
    np.save("q.npy", queries)
    np.save("d.npy", documents)
    for name, rows in (("train", np.c_[:400, :400]), ("test", np.c_[400:600, 400:600])):
        np.savetxt(name, rows, "%d")
    output = kcml(f"{ADAPT} --matches train --test-matches test -C 1e-4").stdout
    metric = Metric.load("model.npz")
    parameters = metric.provenance["parameters"]
    assert (parameters["C"], parameters["temperature"]) == (1e-4, 0.035)
    for line, width in (("nDCG@10 ", 12), ("first columns", 6)):
        mapped = (metric.transform(each)[:, :width] for each in (queries, documents))
        expected = 100 * search_scores(*mapped, np.c_[400:600, 400:600]).ndcg
        assert printed(output, line)[-1] == pytest.approx(expected, abs=0.05)
    assert "On 200 test queries" in output
    assert (
        "also training queries"
        in kcml(f"{ADAPT} --matches train --test-matches train -C 1 --temperature 1").stdout
    )


def test_it_says_what_a_general_search_loses(kcml):
    # In the other search, the columns that are noise here hold the meaning.
    others = [each[:, ::-1] * np.repeat([0.3, 1], 6) for each in search(200, seed=1)]
    for name, rows in zip(("gq", "gd"), others, strict=True):
        np.save(name, rows)
    output = kcml(f"{ADAPT} --general gq.npy --general-documents gd.npy").stdout
    mapped = map(Metric.load("model.npz").transform, others)
    expected = [100 * search_scores(*each).ndcg for each in (others, mapped)]
    assert printed(output, "200 general") == pytest.approx(expected, abs=0.05)
    assert "forgets" in output


def test_wider_queries_are_mapped_to_the_documents(kcml):
    np.save("q.npy", np.hstack([Q, Q[:, :3]])[:, ::-1])
    kcml(ADAPT)
    assert Metric.load("model.npz").components.shape == (12, 15)
    kcml("neighbors model.npz q.npy --reference d.npy --k 1 -o out.csv")
    assert pd.read_csv("out.csv").eval("row == neighbor").mean() > 0.3


@pytest.mark.parametrize("inputs", ["beir", "pairs.csv", "beir/queries.jsonl beir/queries.jsonl"])
def test_texts_are_told_to_name_an_encoder(kcml, inputs):
    table = pd.DataFrame(
        {"_id": range(3), "text": ["how to a", "how to b", "how to c"], "n": [3, 9, 4]}
    )
    Path("beir").mkdir()
    table.to_json("beir/queries.jsonl", orient="records", lines=True)
    table.to_csv("pairs.csv", index=False)
    assert "--encoder" in kcml(f"adapt {inputs} -o model.npz", 1).stderr


def test_a_stray_column_is_not_taken_for_another_encoder():
    queries, documents = (pd.DataFrame(rows).add_prefix("e") for rows in (Q, D))
    with pytest.raises(ValueError, match=r"only one of them has .score"):
        adapt_embeddings(queries.assign(score=np.linspace(0, 1, 60) ** 2), documents)
    wider = pd.DataFrame(np.hstack([Q, Q[:, ::-1]])).add_prefix("e")
    assert adapt_embeddings(wider, documents).metric.side == "query"


def test_the_record_calls_an_array_an_array():
    assert adapt_embeddings(Q, D).metric.provenance["data"] == "array"


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("query_id,doc_id,relevance,iteration", "{q},{d},{grade},0"),
        ("corpus-id,query-id,score", "{d},{q},{grade}"),
        ("label,qid,remark,pid", "{grade},{q},fine,{d}"),
    ],
)
def test_matches_are_read_by_the_names_in_their_header(kcml, header, line):
    order = np.random.RandomState(0).permutation(60)
    np.save("d.npy", D[np.argsort(order)])
    pairs = np.column_stack([MATCHES[:, 0], order[MATCHES[:, 1]]])
    lines = [line.format(q=q, d=d, grade=g) for (q, d), g in zip(pairs, GRADES, strict=True)]
    expected = SearchAdapter().fit(Q, np.load("d.npy"), pairs, GRADES).components_
    assert_array_equal(fitted(kcml, "\n".join([header, *lines]))[0], expected)


def test_a_pair_that_is_graded_twice_keeps_its_higher_grade_and_is_counted(kcml):
    lines = "".join(f"{n} {n} 2\n" for n in range(60)) + "3 3 0\n4 4 1\n4 4 0\n"
    found, output = fitted(kcml, lines)
    assert_array_equal(found, fitted(kcml, lines.replace("3 3 0\n", "").replace("4 4 0\n", ""))[0])
    assert "2 pairs graded more than once" in output


def with_ids(rows, ids):
    return pd.DataFrame(rows).add_prefix("e").assign(id=[f"n{each}" for each in ids])


def test_a_row_that_the_corpus_repeats_is_counted_and_another_of_its_id_is_refused(kcml):
    corpus = with_ids(D, range(60))
    Path("qrels").write_text("".join(f"{n} n{n}\n" for n in range(60)))
    pd.concat([corpus, corpus[:3]]).to_csv("d.csv", index=False)
    line = "adapt q.npy d.csv --matches qrels -o model.npz"
    result = kcml(line)
    assert "3 repeated rows" in result.stderr
    assert printed(result.stdout) == printed(kcml(ADAPT).stdout)
    pd.concat([corpus, with_ids(Q[:1], [7])]).to_csv("d.csv", index=False)
    assert "Two different rows" in kcml(line, 1).stderr


def test_two_tables_of_the_same_ids_are_matched_by_them():
    queries, documents = with_ids(Q, range(60)), with_ids(D, range(60))
    ordered, shuffled = (
        adapt_embeddings(queries, each).ratings["ndcg"] for each in (documents, documents[::-1])
    )
    assert shuffled[0].value == pytest.approx(ordered[0].value)
    assert shuffled[1].value > ordered[0].value + 0.2
    with pytest.raises(ValueError, match="share only 30 of their IDs"):
        adapt_embeddings(queries, with_ids(D, range(30, 90)))


@pytest.mark.parametrize("marks", [(1, 0), (True, False), ("yes", "no"), (2.5, -1)], ids=str)
def test_the_label_of_a_table_of_pairs_is_their_relevance(marks):
    wrong = np.roll(np.arange(60), 1)
    table = pd.DataFrame({"q": [*Q, *Q], "d": [*D, *D[wrong]], "label": np.repeat(marks, 60)})
    found = adapt_embeddings(table, query_column="q", document_column="d", keep_fit=True)
    pairs, grades = np.r_[np.c_[:60, :60], np.c_[:60, wrong]], np.repeat([1, 0], 60)
    expected = SearchAdapter().fit(Q, D, pairs, grades)
    assert search_scores(*map(found.metric.transform, (Q, D))).ndcg == pytest.approx(
        search_scores(*map(expected.transform, (Q, D))).ndcg, abs=0.01
    )


@pytest.mark.parametrize("place", [0, 12])
def test_documents_with_one_stray_column_are_refused(kcml, place):
    np.save("d.npy", np.insert(D, place, np.linspace(0, 9, 60), axis=1))
    assert re.search("stray column.*--side query", kcml(ADAPT, 1).stderr)
    assert not Path("model.npz").exists()


def test_a_map_between_widths_that_loses_is_refused():
    rows = np.random.RandomState(0).randn(40, 240)
    with pytest.raises(ValueError, match="look stray"):
        adapt_embeddings(rows[:, :200], np.hstack([rows[:, :200], rows[:, 200:] / 9]))


def test_questions_and_answers_are_read_with_their_header(kcml):
    pd.DataFrame({"question": ["how to a", "how to b"], "answer": ["do a", "do b"]}).to_csv(
        "qa.csv", index=False
    )
    encoder = SimpleNamespace(embed=lambda texts, cache: texts)
    found = SearchReader(encoders=(encoder, encoder)).read("qa.csv", None, None)
    assert (list(found.queries.X), list(found.documents.X)) == (
        ["how to a", "how to b"],
        ["do a", "do b"],
    )


@pytest.mark.parametrize(
    "text",
    [
        "a b,c d\ne f,g h\n",
        "1,234;2,345\n3,456;4,567\n",
        "a,b\n1,2\n3\n4,5\n6,7\n",
        "x,y\n\0\0\1\2",
    ],
    ids=["header", "decimal", "separator", "encoding"],
)
def test_advice_on_a_table_names_an_option_that_adapt_has(kcml, text):
    Path("odd.csv").write_text(text)
    advised = set(re.findall(r"--[a-z-]+", kcml("adapt odd.csv d.npy -o model.npz", 1).stderr))
    assert advised and advised <= set(re.findall(r"--[a-z-]+", kcml("adapt --help").stdout))
