"""From texts to an encoder that sentence-transformers loads."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

from kcml_framework import Metric, adapt_embeddings
from kcml_framework.cli import main
from kcml_framework.support.arrays import unit_rows
from kcml_framework.support.encoder import Encoder
from kcml_plugins.methods import SearchAdapter

pytestmark = pytest.mark.extras
MINI = "sentence-transformers/all-MiniLM-L6-v2"
THINGS = ["printer", "laptop", "badge", "invoice", "password", "desk"]
ACTS = {"broke": "amber", "lost": "birch", "want to order": "cedar", "want to return": "delta"}
CASES = [
    (thing, act, place)
    for thing in THINGS
    for act in ACTS
    for place in ("Oslo", "Lima", "Perth", "Hanoi")
]
ASKED = [f"I {act} my {thing} in {place}" for thing, act, place in CASES]
TITLES, TEXTS = (
    [f"Form {ACTS[act]}:" for _, act, _ in CASES],
    [f"{thing}, {place} office" for thing, _, place in CASES],
)
WHOLE, TESTED = list(map("{} {}".format, TITLES, TEXTS)), np.random.RandomState(0).rand(96) < 0.3
LOAD = """
import json, sys, numpy
from sentence_transformers import SentenceTransformer
model, (asked, texts) = SentenceTransformer("shipped"), json.load(sys.stdin)
numpy.save("rows", [model.encode_query(asked), model.encode_document(texts)])
assert not any(name.startswith("kcml") for name in sys.modules)
"""


def load(name=MINI, **settings):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(name), device="cpu", **settings)


@pytest.fixture
def kcml(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "beir" / "qrels").mkdir(parents=True)
    pd.DataFrame({"_id": [f"q{n}" for n in range(96)], "text": ASKED}).to_json(
        "beir/queries.jsonl", orient="records", lines=True
    )
    corpus = pd.DataFrame({"_id": [f"d{n}" for n in range(96)], "title": TITLES, "text": TEXTS})
    corpus[::-1].to_json("beir/corpus.jsonl", orient="records", lines=True)
    for name, rows in (("train", ~TESTED), ("test", TESTED)):
        lines = "".join(f"q{n}\td{n}\t1\n" for n in np.flatnonzero(rows))
        (tmp_path / "beir" / "qrels" / f"{name}.tsv").write_text(
            f"query-id\tcorpus-id\tscore\n{lines}"
        )

    def run(line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


def trec_ndcg(queries, documents):
    import pytrec_eval

    rows = np.flatnonzero(TESTED)
    run = {str(n): {str(m): float(x) for m, x in enumerate(documents @ queries[n])} for n in rows}
    scores = pytrec_eval.RelevanceEvaluator({str(n): {str(n): 1} for n in rows}, {"ndcg_cut.10"})
    return 100 * np.mean([each["ndcg_cut_10"] for each in scores.evaluate(run).values()])


def printed(output):
    return [float(each) for each in re.search(r"nDCG@10 +([\d.]+)% +([\d.]+)%", output).groups()]


def test_two_commands_give_an_encoder_that_ranks_as_printed(kcml):
    before, after = printed(kcml(f"adapt beir --encoder {MINI} --cache kept -o model.npz"))
    kcml("export model.npz -o shipped")
    subprocess.run(
        [sys.executable, "-c", LOAD], input=json.dumps([ASKED, WHOLE]), text=True, check=True
    )
    assert after == pytest.approx(trec_ndcg(*np.load("rows.npy")), abs=0.05)
    assert before == pytest.approx(trec_ndcg(*map(load().encode, (ASKED, WHOLE))), abs=0.05)
    assert after > before + 10


@pytest.mark.parametrize(
    "options",
    ["--encoder own", "--encoder own --side query", f"--encoder own --document-encoder {MINI}"],
)
def test_each_side_gets_its_own_encoder_prompt_and_map(kcml, options):
    own = load(prompts={"query": "ask: ", "document": "file: "}, truncate_dim=200)
    own.save("own")
    after = printed(kcml(f"adapt beir {options} --keep-fit --cache kept -o model.npz"))[1]
    kcml("export model.npz -o shipped")
    shipped, metric, index = (
        load("shipped"),
        Metric.load("model.npz"),
        load() if MINI in options else own,
    )
    queries, documents = (
        unit_rows(shipped.encode_query(ASKED)),
        unit_rows(shipped.encode_document(WHOLE)),
    )
    assert_allclose(queries, metric.transform_queries(own.encode_query(ASKED)), atol=1e-4)
    assert_allclose(
        documents, unit_rows(metric.transform_documents(index.encode_document(WHOLE))), atol=1e-4
    )
    assert after == pytest.approx(trec_ndcg(queries, documents), abs=0.05)


def test_embeddings_are_kept_until_the_encoder_changes(kcml, monkeypatch):
    table, counts, embedded = (
        pd.DataFrame({"question": ASKED, "answer": WHOLE}),
        [],
        Encoder._embedded,
    )
    monkeypatch.setattr(
        Encoder, "_embedded", lambda self, texts: counts.append(len(texts)) or embedded(self, texts)
    )
    (model := load()).save("own")
    first, second = (adapt_embeddings(table, encoder="own", cache="kept").metric for _ in range(2))
    assert counts.count(96) == 2
    assert_allclose(first.components, second.components)
    model.max_seq_length = 64
    model.save("own")
    adapt_embeddings(table, encoder="own", cache="kept")
    assert counts.count(96) == 4
    with pytest.raises(ValueError, match="no longer gives"):
        first.export("shipped")


@pytest.mark.filterwarnings("ignore:The metric takes the first")
@pytest.mark.parametrize("told", [False, True])
@pytest.mark.parametrize(
    "settings", [{"truncate_dim": 100}, {"model_kwargs": {"dtype": "bfloat16"}}], ids=str
)
def test_a_dense_module_follows_a_truncated_or_bfloat16_encoder(settings, told, tmp_path):
    encoder = load(**settings)
    queries, documents = encoder.encode(ASKED), encoder.encode(WHOLE)
    metric = SearchAdapter().fit(queries, documents).metric_
    encoder.append(metric.to_dense(encoder if told else None))
    mapped = unit_rows(encoder.encode(ASKED))
    encoder.save(str(tmp_path))
    for found in (mapped, unit_rows(load(tmp_path).encode(ASKED))):
        assert (found * metric.transform(queries)).sum(axis=1).min() > 0.999


def test_the_exports_of_a_query_side_say_so(tmp_path):
    import onnx

    metric = Metric(np.eye(3), np.ones(3), np.zeros(3), normalize=True, side="query")
    for name in ("map.onnx", "dense"):
        metric.export(tmp_path / name)
    assert [(each.key, each.value) for each in onnx.load(tmp_path / "map.onnx").metadata_props] == [
        ("side", "query")
    ]
    assert json.loads((tmp_path / "dense" / "kcml.json").read_text())["side"] == "query"


def test_the_documented_table_of_questions_and_answers_goes_to_a_folder_with_a_dot(kcml):
    pd.DataFrame({"question": ASKED, "answer": WHOLE}).to_csv("qa.csv", index=False)
    before, after = printed(kcml(f"adapt qa.csv --encoder {MINI} --cache kept -o model.npz"))
    assert after > before + 10
    assert "Load it with" in kcml("export model.npz -o search-encoder-v1.5")
    assert load("search-encoder-v1.5").encode_query(ASKED).shape == (96, 384)
    revision = Metric.load("model.npz").provenance["encoders"]["query"]["revision"]
    assert re.fullmatch("[0-9a-f]{40}", revision)


def test_the_prompts_query_and_passage_are_used_and_exported(kcml):
    prompts = {"query": "query: ", "passage": "passage: ", "cluster": "topic: "}
    (own := load(prompts=prompts)).save("own")
    kcml("adapt beir --encoder own --keep-fit --cache kept -o model.npz")
    kcml("export model.npz -o shipped")
    shipped = load("shipped")
    assert prompts.items() <= shipped.prompts.items()
    expected = Metric.load("model.npz").transform(own.encode(WHOLE, prompt_name="passage"))
    assert_allclose(shipped.encode_document(WHOLE), expected, atol=1e-4)


def test_embeddings_are_made_again_at_a_new_truncate_dim(kcml):
    table = pd.DataFrame({"question": ASKED, "answer": WHOLE})
    for width in (200, 100):
        load(truncate_dim=width).save("own")
        assert adapt_embeddings(table, encoder="own", cache="kept").metric.n_features == width


def test_a_bfloat16_encoder_is_known_again_within_its_rounding_and_not_once_it_has_changed(kcml):
    (own := load(model_kwargs={"dtype": "bfloat16"})).save("own")
    record = Encoder.load("own", "query", None, "cpu").record()
    # Another device rounds otherwise, about as far as the same weights in float32 do.
    exact = Encoder("own", "query", "", load("own").float()).record()["probe"]
    assert Encoder.recorded(record | {"probe": exact}).name == record["name"]
    next(own.parameters()).data[-1] *= 2
    own.save("own")
    with pytest.raises(ValueError, match="no longer gives"):
        Encoder.recorded(record)
