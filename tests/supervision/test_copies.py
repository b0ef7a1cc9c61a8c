"""Equal rows are one thing."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cases import all_distances, search
from kcml_framework import Doublets, MetricLearnerCV, compare
from kcml_framework.extend import Rating
from kcml_framework.supervision.classes import Classes
from kcml_framework.supervision.copies import copies_of, nearest_others
from kcml_framework.supervision.given import Given
from kcml_framework.supervision.target import Target
from kcml_framework.support.arrays import first_copies, majority
from kcml_plugins.methods import SearchAdapter

RANDOM = np.random.RandomState(0)
SOURCES = RANDOM.randint(60, size=120)
X = RANDOM.randn(60, 3)[SOURCES]
PAIRS = RANDOM.randint(120, size=(300, 2))


@pytest.mark.parametrize("groups", [None, np.arange(120) // 4])
@pytest.mark.parametrize(
    "known",
    [
        Classes(np.arange(120) % 3),
        Classes(np.arange(120) % 4 - 1),
        Classes(np.arange(120) // 2),
        Target(np.arange(120.0)),
        Given(Doublets(PAIRS, np.arange(300) % 2 > 0), 120),
        Given(Doublets(PAIRS[:20], np.arange(20) % 2 > 0), 120),
    ],
)
def test_equal_rows_never_straddle_a_fold(known, groups):
    for train, test in known.folds(3, X, groups, 0):
        assert len(train) and len(test) and not np.isin(SOURCES[train], SOURCES[test]).any()


def test_copies_are_found_in_any_table():
    gapped = np.array([[1, np.nan], [2, 0], [1, np.nan], [2, 0]])
    frame = pd.DataFrame(gapped).assign(word="a")
    huge = np.array([[1e30, 0], [1e30, 1], [1e30, 0], [1e30, 1]])
    for table in (gapped, frame, sparse.coo_array(np.nan_to_num(gapped)), list("abab"), huge):
        assert copies_of(table).tolist() == [0, 1, 0, 1]
    assert copies_of(np.eye(3)) is None


def test_a_row_is_not_predicted_by_its_copies():
    distances = np.where(SOURCES[:, None] == SOURCES, np.inf, all_distances(X))
    found = nearest_others(X, X, 7, np.arange(120), first_copies(X))
    np.testing.assert_array_equal(found, np.argsort(distances, kind="stable")[:, :7])


def test_copies_do_not_shrink_the_standard_error():
    before, after = RANDOM.rand(2, 50)
    copies = np.repeat(np.arange(50), 4)
    repeated = Rating.of(after[copies], copies).over(Rating.of(before[copies], copies))
    assert repeated == pytest.approx(Rating.of(after).over(Rating.of(before)))


def test_too_few_distinct_rows_are_split_anyhow_with_a_warning():
    y = np.arange(30) % 3
    with pytest.warns(UserWarning, match="Only 3 of the 30 rows are distinct"):
        assert compare([], np.eye(3)[y], y).error["euclidean"] == 0


def test_repeated_queries_and_documents_change_no_adapter_and_no_score():
    queries, documents = search(50)
    again = np.append(np.arange(50), [3, 3, 9, 40])
    once, twice = (
        MetricLearnerCV([SearchAdapter()], cv=2).fit_search(queries[rows], documents[rows])
        for rows in (np.arange(50), again)
    )
    assert twice.best_score_ == pytest.approx(once.best_score_, abs=0.01)
    assert twice.baseline_score_ == once.baseline_score_
    # A second copy of each document, which no query matches, is no negative.
    matches, expected = np.c_[:50, :50], SearchAdapter().fit(queries, documents).components_
    doubled = SearchAdapter().fit(queries, np.vstack([documents, documents]), matches)
    np.testing.assert_array_equal(doubled.components_, expected)


def test_a_long_vote_goes_to_the_commonest_label_and_a_tie_to_the_first():
    labels = RANDOM.randint(-1, 40, size=(50, 300))
    expected = [max(row, key=row.count) for row in labels.tolist()]
    assert majority(labels).tolist() == expected
