"""SearchAdapter against its definition, and the scores of a search."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.special import logsumexp
from sklearn.metrics import ndcg_score

from cases import search
from kcml_framework import (
    Metric,
    MetricLearner,
    MetricLearnerCV,
    NoGainWarning,
    compare,
    search_scores,
    true_accept_rate,
)
from kcml_framework.supervision.judgements import Judgements
from kcml_framework.supervision.matches import Matches
from kcml_framework.support.arrays import unit_rows
from kcml_plugins.methods import ITML, SearchAdapter, TripletSVM
from kcml_plugins.miners import MatchLists
from kcml_plugins.regularizers import Frobenius
from kcml_plugins.spaces import cosine

pytestmark = pytest.mark.filterwarnings("error::kcml_framework.NoGainWarning")
Q, D = search(300)
NEW = search(300, seed=1)
SHAPES = [{}, {"side": "query"}, {"n_components": 6}]


def ndcg(model):
    return search_scores(model.transform_queries(NEW[0]), model.transform_documents(NEW[1])).ndcg


@pytest.mark.parametrize("settings", SHAPES, ids=str)
def test_the_fit_is_a_stationary_point_of_the_definition(settings):
    # With so few documents every one is listed. Queries 0 and 1 have two matches, and 19 has none.
    matches = np.array([[row, row] for row in range(19)] + [[0, 25], [1, 0]])
    relevance, queries, documents = np.r_[np.ones(19), 3, 0.5], Q[:20], D[:28]
    model = SearchAdapter(tol=1e-9, temperature=0.2, **settings)
    L = model.fit(queries, documents, matches, relevance).solution_.point.values
    c = model.metric_.centre
    assert_allclose(model.get_mahalanobis_matrix(), L.T @ L, atol=1e-12)
    targets = np.zeros((19, 28))
    targets[tuple(matches.T)] = relevance
    targets /= targets.sum(axis=1, keepdims=True)
    first = np.eye(12)
    if len(L) < 12:
        rows = np.vstack([queries, documents])
        first = np.linalg.svd(rows - rows.mean(axis=0))[2][:6]
        first *= np.sign((first * L).sum(axis=1, keepdims=True))

    def objective(flat):
        W = flat.reshape(L.shape)
        corpus = documents if model.side == "query" else (documents - c) @ W.T
        scores = unit_rows((queries[:19] - c) @ W.T) @ unit_rows(corpus).T / 0.2
        loss = logsumexp(scores, axis=1) - (targets * scores).sum(axis=1)
        return np.sum((W - first) ** 2) / 2 + 0.1 * loss.sum()

    assert model.solution_.objective == pytest.approx(objective(L.ravel()), rel=1e-5)
    end, start = (np.linalg.norm(approx_fprime(W.ravel(), objective)) for W in (L, first))
    assert end < 0.01 * start
    assert not model.solution_.convex
    assert model.solution_.gap is None
    assert c.any() == (model.side == "both")


@pytest.mark.parametrize("settings", SHAPES, ids=str)
def test_new_queries_find_their_documents_better(settings):
    model = SearchAdapter(**settings).fit(Q, D)
    assert ndcg(model) > search_scores(*NEW).ndcg + (0.1 if model.side == "query" else 0.5)
    assert model.solution_.sampled
    assert model.transform_queries(Q).shape == (300, settings.get("n_components", 12))
    assert_allclose(np.linalg.norm(model.transform_queries(Q), axis=1), 1)
    assert len(pickle.dumps(model)) < 20_000


def test_a_few_queries_in_a_large_corpus_and_any_blocks_or_threads_agree(monkeypatch):
    documents = np.vstack([D, search(3000, seed=2)[1]])
    fit = lambda **more: SearchAdapter(**more).fit(Q[:30], documents, np.c_[:30, :30])  # noqa: E731
    usual = fit(n_jobs=1)
    assert ndcg(usual) > search_scores(*NEW).ndcg + 0.2
    monkeypatch.setattr(cosine, "_BLOCK_ROWS", 50)
    one, two = fit(n_jobs=1), fit(n_jobs=2)
    assert_array_equal(one.components_, two.components_)
    assert_allclose(one.components_, usual.components_, atol=0.01)


def test_few_queries_do_no_harm_where_there_is_nothing_to_learn():
    random = np.random.RandomState(0)
    documents = random.randn(1020, 64) + 0.3
    queries = documents + 2 * random.randn(1020, 64)
    model, new = SearchAdapter().fit(queries[:20], documents[:20]), (queries[20:], documents[20:])
    assert search_scores(*map(model.transform, new)).ndcg > search_scores(*new).ndcg - 0.01
    assert SearchAdapter(50).fit(queries[:20], documents[:20]).metric_.rank == 50


def test_the_query_side_leaves_documents_alone_in_the_model_file_too(tmp_path):
    model = SearchAdapter(side="query").fit(Q, D)
    model.metric_.save(tmp_path / "model.npz")
    loaded = Metric.load(tmp_path / "model.npz")
    assert model.transform_documents(D) is D is loaded.transform_documents(D)
    assert_array_equal(loaded.transform_queries(Q), model.transform_queries(Q))
    expected = np.linalg.norm(model.transform_queries(Q) - unit_rows(D), axis=1)
    assert_allclose(loaded.pair_distance(np.stack([Q, D], axis=1)), expected)
    with pytest.raises(ValueError, match="transform_queries or transform_documents"):
        model.transform(D)


def test_float16_on_disk_gives_the_fit_of_its_values(tmp_path):
    np.save(tmp_path / "documents.npy", D.astype(np.float16))
    queries, documents = Q.astype(np.float16), np.load(tmp_path / "documents.npy", mmap_mode="r")
    model = SearchAdapter().fit(queries, documents)
    plain = SearchAdapter().fit(queries.astype(float), documents.astype(float))
    assert_array_equal(model.components_, plain.components_)
    mapped = model.transform_documents(documents)
    assert mapped.dtype == np.float32
    assert_allclose(mapped, plain.transform(documents.astype(float)), atol=1e-6)


def test_a_list_holds_the_matches_the_best_rivals_and_a_sample_that_stands_for_the_rest():
    matches = np.r_[np.c_[:300, :300], np.c_[np.zeros(40, int), 100:140]]
    known = Matches(Judgements.of(matches, np.r_[np.full(300, 2.0), np.ones(40)]), 300, 300)
    X = np.vstack([Q, D])
    lists = MatchLists(16).mine(X, known, np.random.RandomState(0)).near(X, 0)
    documents, ranking = lists.indices[:, 1:] - 300, np.argsort(-Q @ unit_rows(D).T, axis=1)
    assert_array_equal(documents[:, 0], np.arange(300))
    assert_allclose(lists.counts.sum(axis=1), 300)
    for query in range(1, 300):
        assert documents[query, 1:8].tolist() == [d for d in ranking[query] if d != query][:7]
        assert not np.isin(documents[query, 8:], documents[query, :8]).any()
    # No match of the query that has too many to list is taken for a negative.
    assert_array_equal(lists.values[0] > 0, np.isin(documents[0], np.r_[0, 100:140]))


def test_the_convex_softmax_takes_the_same_supervision():
    learner = MetricLearner(Frobenius(prior="identity"), "softmax", MatchLists(100), normalize=True)
    learner.fit_search(Q[:100], D[:100])
    assert learner.solution_.convex
    assert learner.solution_.gap <= learner.tol
    assert ndcg(learner) > search_scores(*NEW).ndcg + 0.5


def test_a_map_that_ranks_its_own_queries_worse_warns(monkeypatch):
    blind = Metric(np.eye(12) * (np.arange(12) >= 6), np.ones(12), np.zeros(12), normalize=True)
    monkeypatch.setattr(SearchAdapter, "make_metric", lambda *arguments: blind)
    with pytest.warns(NoGainWarning, match="nDCG@10.*fit_search"):
        SearchAdapter().fit(Q, D)


def test_the_tuner_scores_held_out_queries_whose_documents_it_never_saw():
    seen = []

    class Watched(SearchAdapter):
        def _prepare(self, X, y):
            seen.append((y.n_queries, y.n_documents))
            return super()._prepare(X, y)

    documents = np.vstack([D, NEW[1][:50]])
    tuner = MetricLearnerCV([Watched(side="query")], Cs=[0.1], cv=3, scoring="mrr")
    tuner.fit_search(Q, documents, np.c_[:300, :300])
    assert seen == [(200, 250)] * 3 + [(300, 350)]
    plain = search_scores(Q, documents, np.c_[:300, :300]).mrr
    assert tuner.baseline_score_ == pytest.approx(plain)
    assert tuner.best_score_ > plain
    assert tuner.transform_documents(documents) is documents


def test_by_default_the_tuner_finds_the_adapter_or_keeps_the_cosine():
    tuner = MetricLearnerCV(cv=2).fit_search(Q, D)
    assert tuner.best_params_["method"] == "search_adapter"
    assert tuner.metric_.provenance["tuning"]["scoring"] == "ndcg"
    assert ndcg(tuner) > 0.8
    assert MetricLearnerCV(cv=2, scoring="ndcg").fit(D, D).best_params_["method"] == "euclidean"


HOLED = np.where(np.arange(300)[:, None] == 7, np.nan, D)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, (Q, D[:-1]), "300 queries and 299 documents"),
        ({}, (Q, D[:, 1:]), "12 columns and the documents 11"),
        ({}, (Q, HOLED), "Row 7 of the documents has nan"),
        ({}, (Q * 1e60, D), "Row 0 of the queries.*not a finite float32"),
        ({}, (Q[0], D), "queries must be a table"),
        ({}, (Q, D, [[0, 300]]), "names document 300"),
        ({}, (Q, D, [[0, -1]]), "not negative"),
        ({}, (Q, D, [[0, 1]], [-1]), "relevance values must be finite and not negative"),
        ({}, (Q, D, [[0, 1]], [0]), "No match has a relevance above zero"),
        ({}, (Q[:1], D[:1]), "only one document"),
        ({"side": "documents"}, (Q, D), "Unknown side"),
        ({"side": "query", "n_components": 3}, (Q, D), "leaves the documents in 12"),
        ({"n_components": 13}, (Q, D), "more than n_features"),
        ({"temperature": 0}, (Q, D), "temperature"),
    ],
)
def test_bad_input_is_refused_with_its_cause(settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        SearchAdapter(**settings).fit(*arguments)


def test_classes_and_matches_are_not_mistaken_for_each_other():
    labels = np.arange(300) % 3
    with pytest.raises(ValueError, match="Use `SearchAdapter`"):
        TripletSVM().fit_search(Q, D)
    with pytest.raises(ValueError, match="Use fit_search"):
        MetricLearner(loss="softmax", miner="match_lists").fit(Q, labels)
    assert "not from classes" in compare(["search_adapter"], Q, labels, cv=2)["failure"].iloc[-1]


def test_the_scores_are_those_of_the_ranking_by_cosine():
    random = np.random.RandomState(0)
    grades = random.randint(1, 4, (40, 300)) * (random.rand(40, 300) < 0.03)
    grades[0], documents = 0, D * (np.arange(300) != 5)[:, None]
    scores = search_scores(Q[:40], documents, np.argwhere(grades), grades[grades > 0], k=7)
    cosines, grades = Q[1:40] @ unit_rows(documents).T, grades[1:]
    hits = np.take_along_axis(grades, np.argsort(-cosines, axis=1)[:, :7], axis=1) > 0
    assert scores.ndcg == pytest.approx(ndcg_score(grades, cosines, k=7))
    assert scores.mrr == pytest.approx(np.mean(hits.any(axis=1) / (hits.argmax(axis=1) + 1)))
    assert scores.recall == pytest.approx(np.mean(hits.sum(axis=1) / (grades > 0).sum(axis=1)))


def test_true_accepts_are_those_of_the_best_threshold_within_the_rate():
    distances, similar = [1, 2, 2, 3, 4, 5, 6, 7], np.array([1, 1, 0, 1, 0, 1, 0, 0]) > 0
    rates = [true_accept_rate(distances, similar, rate) for rate in (0, 0.2, 0.25, 0.5, 1)]
    assert rates == [0.25, 0.25, 0.75, 1, 1]
    with pytest.raises(ValueError, match="from 0 to 1"):
        true_accept_rate(distances, similar, 5)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    "learner", [TripletSVM(n_components=2), TripletSVM(structure="diagonal"), ITML()], ids=repr
)
def test_every_metric_is_an_affine_map(learner, normalize):
    # Ten rows are fewer than the columns, so ITML's metric is held in two parts.
    metric = learner.set_params(normalize=normalize).fit(D[:10], D[:10, 0] > 0).metric_
    W, b = metric.to_affine()
    expected = unit_rows(Q @ W.T + b) if normalize else Q @ W.T + b
    assert_allclose(metric.transform(Q), expected, atol=1e-12)


@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_the_unit_of_the_embeddings_does_not_count(unit):
    queries, documents = (np.float32(unit * rows) for rows in (Q, D))
    assert search_scores(queries, documents) == pytest.approx(search_scores(Q, D))
    ours, plain = SearchAdapter().fit(queries, documents), SearchAdapter().fit(Q, D)
    assert_allclose(ours.transform(queries), plain.transform(Q), atol=0.02)


def test_leading_columns_search_as_well_as_a_fit_at_their_rank():
    random, twist = (
        np.random.RandomState(0),
        np.linalg.qr(np.random.RandomState(1).randn(64, 64))[0],
    )
    meaning = random.randn(3000, 64) * 0.93 ** np.arange(64)
    queries, documents = ((meaning + 0.25 * random.randn(3000, 64)) @ twist for _ in range(2))
    whole = SearchAdapter().fit(queries[:1000], documents[:1000])
    for width in (12, 32):
        own, fitted = (
            search_scores(
                *(model.transform(each[1000:])[:, :width] for each in (queries, documents))
            ).ndcg
            for model in (whole, SearchAdapter(width).fit(queries[:1000], documents[:1000]))
        )
        assert own > fitted - 0.02
        assert own > search_scores(queries[1000:, :width], documents[1000:, :width]).ndcg + 0.05


@pytest.mark.parametrize("width", [8, 12, 20])
def test_another_encoders_queries_search_the_old_index(width, tmp_path):
    other = np.linalg.qr(np.random.RandomState(0).randn(max(width, 12), max(width, 12)))[0][
        :12, :width
    ]
    sharp = np.repeat([1.0, 0.2], 6)
    queries, new = (5 + each * sharp @ other for each in (Q, NEW[0]))
    SearchAdapter(side="query").fit(queries, D * sharp).metric_.save(tmp_path / "model.npz")
    metric, index = Metric.load(tmp_path / "model.npz"), NEW[1] * sharp
    assert metric.transform_documents(index) is index
    assert search_scores(metric.transform_queries(new), index).ndcg > (0.7 if width >= 12 else 0.4)
    assert width != 12 or search_scores(new, index).ndcg < 0.1
    assert metric.centre == pytest.approx(queries.mean(axis=0), abs=1e-5)


def test_a_weight_is_a_repeated_line_and_zero_is_no_line():
    lines, weights = np.c_[:300, :300], np.arange(300) % 3
    weighted = SearchAdapter().fit(Q, D, lines, sample_weight=10 * weights)
    assert_allclose(
        weighted.components_,
        SearchAdapter().fit(Q, D, lines.repeat(weights, axis=0)).components_,
        atol=1e-4,
    )
    assert (
        np.abs(
            weighted.components_ - SearchAdapter().fit(Q, D, lines[weights > 0]).components_
        ).max()
        > 0.01
    )


def test_clicks_tell_true_matches_from_stray_ones():
    # Each query has a stray click too, on a document that shares its noise and not its meaning.
    strays = np.hstack([search(300, seed=5)[1][:, :6], Q[:, 6:]])
    data = Q, np.vstack([D, strays]), np.c_[np.tile(np.arange(300), 2), :600]
    weighted = SearchAdapter().fit(*data, sample_weight=np.repeat([20, 1], 300))
    with pytest.warns(NoGainWarning):
        misled = SearchAdapter().fit(*data)
    assert ndcg(weighted) > max(ndcg(misled), search_scores(*NEW).ndcg) + 0.2


def test_judged_negatives_are_all_listed():
    farthest = np.argsort(Q[0] @ unit_rows(D).T)[:40]
    lines = np.r_[np.c_[:300, :300], np.c_[np.zeros(40, int), farthest]]
    known, X = (
        Matches(Judgements.of(lines, 1.0 * (np.arange(340) < 300)), 300, 300),
        np.vstack([Q, D]),
    )
    lists = MatchLists(16).mine(X, known, np.random.RandomState(0)).near(X, 0)
    listed = np.isin(lists.indices[0, 1:] - 300, farthest)
    assert (listed.sum(), lists.values[0, listed].max()) == (40, 0)
    assert_allclose(lists.counts[1:].sum(axis=1), 300)


def versions(count, n_right, n_wrong, seed):
    """Each query's documents share its topic, and a faint column tells the right from the wrong."""
    random, signs = np.random.RandomState(seed), np.repeat([1, -1], [1 + n_right, n_wrong])[:, None]
    topics = random.randn(count, 1, 12) + 0.3 * random.randn(count, len(signs), 12)
    rows = np.concatenate([topics, 0.2 * random.choice([-1, 1], (count, 1, 1)) * signs], axis=2)
    owners, places = np.divmod(np.arange(count * (n_right + n_wrong)), n_right + n_wrong)
    return rows[:, 0], rows[:, 1:].reshape(-1, 13), np.c_[owners, : len(owners)], places


def test_judged_negatives_help_where_most_matches_are_unknown():
    (*data, lines, places), (*new, truth, right) = versions(200, 20, 3, 0), versions(300, 2, 6, 1)
    scores = []
    for known in (places == 0, (places == 0) | (places >= 20)):
        model = SearchAdapter().fit(*data, lines[known], places[known] == 0)
        scores.append(search_scores(*map(model.transform, new), truth[right < 2]).ndcg)
    assert scores[1] > scores[0] + 0.1
