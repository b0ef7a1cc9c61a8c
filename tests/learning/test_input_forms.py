"""The same values give the same metric, in whatever form they come."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from cases import METHODS, blobs
from kcml_plugins.methods import TripletSVM

X, y = blobs()


def learned(method, X, y):
    return method().fit(X, y).components_


def test_the_spelling_of_labels_does_not_matter(method):
    expected, words = learned(method, X, y), np.array(["pear", "fig", "apple"])[y]
    for labels in (words, words.tolist(), pd.Categorical(words), 7.0 - 2 * y, y.astype(object)):
        np.testing.assert_array_equal(learned(method, X, labels), expected)


def test_booleans_and_signs_are_two_ordinary_classes(method):
    first = y == 0
    expected = learned(method, X, first.astype(int))
    np.testing.assert_array_equal(learned(method, X, first), expected)
    if method is not METHODS.get("semi_supervised"):
        np.testing.assert_array_equal(learned(method, X, np.where(first, 1, -1)), expected)


def test_lists_and_frames_with_any_index_equal_arrays(method):
    expected, index = learned(method, X, y), np.arange(30)[::-1] // 2
    frame = pd.DataFrame(X, index=index, columns=list("abcd"))
    np.testing.assert_array_equal(learned(method, frame, pd.Series(y, index + 5)), expected)
    np.testing.assert_array_equal(learned(method, X.tolist(), y.tolist()), expected)


@pytest.mark.parametrize("scale", ["auto", None])
def test_small_types_equal_their_values_in_float64(method, scale, assert_near):
    pixels = np.round((X - X.min()) / np.ptp(X) * (255 if scale else 20)).astype(np.uint8)
    for rows in (pixels, X.astype(np.float32)):
        small, full = (method(scale=scale).fit(each, y) for each in (rows, rows.astype(float)))
        np.testing.assert_array_equal(small.components_, full.components_)
        pairs = rows.reshape(15, 2, 4)
        assert_near(small.pair_distance(pairs), full.pair_distance(pairs.astype(float)))
        assert_near(small.get_metric()(*rows[:2]), full.pair_distance(pairs)[0])
        assert_near(small.transform(rows), full.transform(rows.astype(float)), 1e-6)
    assert small.transform(rows).dtype == np.float32
    assert small.transform(pixels).dtype == np.float64


def test_layout_does_not_matter_and_the_callers_arrays_stay_unchanged(method, tmp_path):
    rows, labels = X.copy(), y.copy()
    expected = learned(method, rows, labels)
    np.testing.assert_array_equal(rows, X)
    np.testing.assert_array_equal(labels, y)
    rows.flags.writeable = labels.flags.writeable = False
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    for form in (rows, mapped, np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2]):
        np.testing.assert_array_equal(learned(method, form, labels), expected)


def test_sparse_rows_equal_dense_ones(method):
    rows = np.where(np.abs(X) > 0.4, X, 0.0)
    dense = method().fit(rows, y)
    for form in (sparse.csr_matrix(rows), sparse.coo_array(rows)):
        np.testing.assert_array_equal(method().fit(form, y).transform(form), dense.transform(rows))


def test_a_metric_refuses_columns_in_another_order():
    frame = pd.DataFrame(X, columns=list("abcd"))
    metric = TripletSVM().fit(frame, y).metric_
    with pytest.raises(ValueError, match=r"learned on \['a', 'b', 'c', 'd'\]"):
        metric.transform(frame[list("dcba")])
    with pytest.raises(ValueError, match="X has 3 features"):
        metric.transform(X[:, :3])
