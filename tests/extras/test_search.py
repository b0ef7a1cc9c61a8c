"""A search's scores and exported maps, through the programs that consume them."""

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

from cases import search
from kcml_framework import search_scores
from kcml_framework.cli import main
from kcml_plugins.methods import SearchAdapter, TripletSVM

Q, D = search(400)
MAPS = {
    "adapter": lambda: SearchAdapter(6).fit(Q, D),
    "query side": lambda: SearchAdapter(side="query").fit(Q, D),
    "plain": lambda: TripletSVM(n_components=3).fit(D, D[:, 0] > 0),
    "diagonal": lambda: TripletSVM(structure="diagonal", normalize=True).fit(D, D[:, 0] > 0),
}


def exported(model, path):
    model.metric_.save(path.with_name("model.npz"))
    result = CliRunner().invoke(main, ["export", str(path.with_name("model.npz")), "-o", str(path)])
    assert result.exit_code == 0, result.output
    return str(path)


@pytest.mark.extras
@pytest.mark.parametrize("k", [1, 10, 50])
def test_the_scores_are_trec_evals(k):
    import pytrec_eval

    random = np.random.RandomState(0)
    grades = random.randint(1, 4, (60, 400)) * (random.rand(60, 400) < 0.04) + 2 * np.eye(60, 400)
    cosines = Q[:60] @ D.T / np.linalg.norm(D, axis=1)
    qrels = {
        str(q): {str(d): int(row[d]) for d in np.flatnonzero(row)} for q, row in enumerate(grades)
    }
    run = {str(q): {str(d): row[d] for d in np.argsort(-row)[:k]} for q, row in enumerate(cosines)}
    results = pytrec_eval.RelevanceEvaluator(
        qrels, {f"ndcg_cut.{k}", "recip_rank", f"recall.{k}"}
    ).evaluate(run)
    names = (f"ndcg_cut_{k}", "recip_rank", f"recall_{k}")
    expected = [np.mean([each[name] for each in results.values()]) for name in names]
    assert_allclose(search_scores(Q[:60], D, np.argwhere(grades), grades[grades > 0], k), expected)


@pytest.mark.extras
@pytest.mark.parametrize("name", MAPS)
def test_onnx_runtime_gives_the_numbers_of_transform(name, tmp_path):
    import onnx
    import onnxruntime

    path = exported(model := MAPS[name](), tmp_path / "map.onnx")
    onnx.checker.check_model(path, full_check=True)
    (mapped,) = onnxruntime.InferenceSession(path).run(["mapped"], {"embeddings": Q.astype("f")})
    assert_allclose(mapped, model.transform_queries(Q), atol=1e-5)


@pytest.mark.extras
@pytest.mark.parametrize("name", MAPS)
def test_a_dense_module_gives_them_too(name, tmp_path):
    import torch
    from sentence_transformers.sentence_transformer.modules import Dense, Normalize

    dense = Dense.load(exported(model := MAPS[name](), tmp_path / "dense"))
    features = dense({"sentence_embedding": torch.tensor(Q, dtype=torch.float32)})
    features = Normalize()(features) if model.normalize else features
    assert_allclose(features["sentence_embedding"].detach(), model.transform_queries(Q), atol=1e-5)


@pytest.mark.extras
def test_approximate_mining_learns_as_much():
    new, scores = search(400, seed=1), []
    for approximate in (False, True):
        model = SearchAdapter(approximate=approximate).fit(*search(2000))
        scores.append(search_scores(*map(model.transform, new)).ndcg)
    assert scores[1] > scores[0] - 0.02 > search_scores(*new).ndcg + 0.5
    # So few documents leave an approximate search short of rivals.
    assert SearchAdapter(approximate=True, n_candidates=380).fit(Q, D).solution_.converged


@pytest.mark.extras
def test_from_text_to_an_index(tmp_path):
    import faiss
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Normalize

    # People ask in their own words, and the handbook files each matter under a code word.
    things = ["printer", "laptop", "badge", "invoice", "password", "desk", "phone", "parking"]
    acts = {"broke": "amber", "lost": "birch", "want to order": "cedar", "want to return": "delta"}
    places = ["Lisbon", "Oslo", "Nairobi", "Lima", "Hanoi", "Perth"]
    cases = [(thing, act, place) for thing in things for act in acts for place in places]
    asked = np.array([f"I {act} my {thing} in {place}" for thing, act, place in cases])
    texts = [f"Form {acts[act]}: {thing}, {place} office" for thing, act, place in cases]
    known = np.random.RandomState(0).rand(len(cases)) < 0.7
    encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    queries, documents = encoder.encode(asked.tolist()), encoder.encode(texts)
    adapter = SearchAdapter(64).fit(queries[known], documents[known])

    encoder.append(adapter.metric_.to_dense()).append(Normalize()).save(str(tmp_path / "adapted"))
    shipped = SentenceTransformer(str(tmp_path / "adapted"), device="cpu")
    assert_allclose(shipped.encode(texts), adapter.transform_documents(documents), atol=1e-4)
    index = faiss.IndexFlatIP(64)
    index.add(shipped.encode(texts))
    found = index.search(shipped.encode(asked[~known].tolist()), 1)[1][:, 0]
    wanted, plain = np.flatnonzero(~known), (queries[~known] @ documents.T).argmax(axis=1)
    assert np.mean(found == wanted) > np.mean(plain == wanted) + 0.3
