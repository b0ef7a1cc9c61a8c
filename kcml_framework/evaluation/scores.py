"""Scores for classification, verification and retrieval. Each takes rows already transformed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import roc_auc_score, roc_curve

from kcml_framework.compute.neighbors.search import nearest_neighbors
from kcml_framework.supervision.labels import check_labels
from kcml_framework.supervision.scoring import Retrieval, crossing_rate
from kcml_framework.supervision.search import check_search
from kcml_framework.supervision.vote import NearestVote
from kcml_framework.support.array_api import from_tensor
from kcml_framework.support.arrays import contiguous_rows
from kcml_framework.support.checks import check_count, check_number
from kcml_framework.support.types import Indices, Mask, Matrix, Vector
from kcml_framework.support.validation import check_pair_labels, check_rows, finite_blocks


def knn_error(
    X_train: ArrayLike, y_train: ArrayLike, X_test: ArrayLike, y_test: ArrayLike, k: int = 1
) -> float:
    """Return the share of test rows that their ``k`` nearest training rows misclassify.

    A tied vote goes to the tied class that has the nearest neighbour.

    Parameters
    ----------
    X_train : array-like of shape (n_train, n_features)
        The rows that vote.
    y_train : array-like of shape (n_train,)
        Their classes.
    X_test : array-like of shape (n_test, n_features)
        The rows to classify.
    y_test : array-like of shape (n_test,)
        Their true classes.
    k : int, default=1
        How many neighbours vote.

    Returns
    -------
    float
        From 0 to 1.
    """
    check_count("k", k)
    queries, truth, rows, labels = _numbered(X_test, y_test, X_train, y_train)
    return float(np.mean(NearestVote.of(labels, queries, rows, k).result() != truth))


def pair_roc_auc(distances: ArrayLike, similar: ArrayLike) -> float:
    """Return the chance that a similar pair is closer than a dissimilar one.

    Parameters
    ----------
    distances : array-like of shape (n_pairs,)
        Each pair's distance.
    similar : array-like of shape (n_pairs,)
        True or +1 for a similar pair, and False or -1 for a dissimilar one.

    Returns
    -------
    float
        The area under the ROC curve: 1 is perfect, and 0.5 is chance.
    """
    return float(roc_auc_score(*_verification(distances, similar)))


def equal_error_rate(distances: ArrayLike, similar: ArrayLike) -> float:
    """Return the rate at which false accepts and false rejects are equally common.

    Parameters
    ----------
    distances : array-like of shape (n_pairs,)
        Each pair's distance.
    similar : array-like of shape (n_pairs,)
        True or +1 for a similar pair, and False or -1 for a dissimilar one.

    Returns
    -------
    float
        0 is perfect, and 0.5 is chance.
    """
    return crossing_rate(*_verification(distances, similar))


def true_accept_rate(distances: ArrayLike, similar: ArrayLike, false_accept_rate: float) -> float:
    """Return the largest share of similar pairs that a threshold accepts, at a given error.

    Parameters
    ----------
    distances : array-like of shape (n_pairs,)
        Each pair's distance.
    similar : array-like of shape (n_pairs,)
        True or +1 for a similar pair, and False or -1 for a dissimilar one.
    false_accept_rate : float
        The largest share of dissimilar pairs that may be accepted.

    Returns
    -------
    float
        From 0 to 1.
    """
    check_number("false_accept_rate", false_accept_rate, zero=True)
    if false_accept_rate > 1:
        raise ValueError(f"false_accept_rate is a share from 0 to 1, got {false_accept_rate!r}.")
    accepts, hits, _ = roc_curve(*_verification(distances, similar), drop_intermediate=False)
    return float(hits[accepts <= false_accept_rate].max())


class SearchScores(NamedTuple):
    """Means over the queries that have a match, of their first k documents."""

    #: Normalised discounted cumulative gain, with the relevance itself as the gain.
    ndcg: float
    #: 1 / the rank of the first relevant document, or 0 if it is not among them.
    mrr: float
    #: The share of the query's relevant documents that are among them.
    recall: float


def search_scores(
    queries: ArrayLike,
    documents: ArrayLike,
    matches: ArrayLike | None = None,
    relevance: ArrayLike | None = None,
    k: int = 10,
) -> SearchScores:
    """Let the queries search the documents by cosine, and score the first k of each.

    The scores are trec_eval's, but ties go to the lower number.

    Parameters
    ----------
    queries : array-like of shape (n_queries, n_features)
        The queries' embeddings. They may be float16 or memory-mapped.
    documents : array-like of shape (n_documents, n_features)
        The documents' embeddings. They may be float16 or memory-mapped.
    matches : array-like of shape (n_matches, 2), default=None
        Each row holds a query's number and a document's, from 0. None matches query i with document
        i.
    relevance : array-like of shape (n_matches,), default=None
        A grade for each match, where 0 is none. None grades all as 1.
    k : int, default=10
        How many documents count for each query.

    Returns
    -------
    SearchScores
        nDCG@k, MRR@k and recall@k.
    """
    check_count("k", k)
    asked, rows, judged = check_search(queries, documents, matches, relevance)
    for name, table in (("queries", asked), ("documents", rows)):
        for _ in finite_blocks(table, name, np.result_type(table.dtype, np.float32)):
            pass
    merits = judged.merits(asked, rows, judged.asked, k)
    return SearchScores(**{name: float(values.mean()) for name, values in merits.items()})


def recall_at_k(
    X: ArrayLike,
    y: ArrayLike,
    k: int = 1,
    gallery: ArrayLike | None = None,
    gallery_labels: ArrayLike | None = None,
) -> float:
    """Return the share of queries that have a row of their class among their ``k`` nearest.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The queries. One whose class has nothing to find is left out.
    y : array-like of shape (n_samples,)
        Each row's class.
    k : int, default=1
        How many neighbours count.
    gallery : array-like of shape (n_gallery, n_features), default=None
        The rows to search. With None, the queries search each other.
    gallery_labels : array-like of shape (n_gallery,), default=None
        Their classes.

    Returns
    -------
    float
        From 0 to 1.
    """
    check_count("k", k)
    queries, truth, rows, labels, own, _ = _retrieval(X, y, gallery, gallery_labels)
    neighbors = nearest_neighbors(queries, rows, min(k, len(rows)), own)
    return float(((labels[neighbors] == truth[:, None]) & (neighbors >= 0)).any(axis=1).mean())


def map_at_r(
    X: ArrayLike,
    y: ArrayLike,
    gallery: ArrayLike | None = None,
    gallery_labels: ArrayLike | None = None,
) -> float:
    """Return the mean average precision over each query's R nearest rows.

    R is the number of rows of its class that there are to find.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The queries. One whose class has nothing to find is left out.
    y : array-like of shape (n_samples,)
        Each row's class.
    gallery : array-like of shape (n_gallery, n_features), default=None
        The rows to search. With None, the queries search each other.
    gallery_labels : array-like of shape (n_gallery,), default=None
        Their classes.

    Returns
    -------
    float
        From 0 to 1.
    """
    return float(_retrieval(X, y, gallery, gallery_labels).precisions_at_r().mean())


def _numbered(
    X: ArrayLike, y: ArrayLike, gallery: ArrayLike, gallery_labels: ArrayLike | None
) -> tuple[Matrix, Indices, Matrix, Indices]:
    """Check queries and gallery, and number their classes alike."""
    queries = contiguous_rows(check_rows(X))
    rows = contiguous_rows(check_rows(gallery))
    if queries.shape[1] != rows.shape[1]:
        raise ValueError(
            f"The queries have {queries.shape[1]} columns and the rows they search {rows.shape[1]}."
        )
    asked, truth = check_labels(y, len(queries))
    known, labels = check_labels(gallery_labels, len(rows))
    numbers = {name: number for number, name in enumerate(known.tolist())}
    places = np.array([numbers.get(name, len(known)) for name in asked.tolist()])
    if (places == len(known)).all():
        raise ValueError(
            "No class of the queries occurs in the rows they search. Check the labels."
        )
    return queries, places[truth], rows, labels


def _retrieval(
    X: ArrayLike, y: ArrayLike, gallery: ArrayLike | None, gallery_labels: ArrayLike | None
) -> Retrieval:
    if (gallery is None) != (gallery_labels is None):
        raise ValueError("gallery and gallery_labels go together. Give both, or neither.")
    if gallery is not None:
        return Retrieval.of(*_numbered(X, y, gallery, gallery_labels))
    return Retrieval.of(*2 * _numbered(X, y, X, y)[:2])


def _verification(distances: ArrayLike, similar: ArrayLike) -> tuple[Mask, Vector]:
    values = np.asarray(from_tensor(distances), np.float64)
    mask = check_pair_labels(similar, len(values))
    if mask.all() or not mask.any():
        raise ValueError("The pairs are all of one class. Give similar and dissimilar ones.")
    return mask, -values
