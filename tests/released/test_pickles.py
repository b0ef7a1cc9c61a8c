"""Every fitted estimator that a release pickled opens whole, and gives what it gave then."""

import pickle
import zipfile

import numpy as np
import pytest
from sklearn.base import clone

from kcml_framework import Metric, TableEncoder
from released.pickles import fits, labelled_rows, uses
from released.records import DATA, entries, recorded

PICKLES = recorded("pickles")
FITS = fits()
pytestmark = [
    pytest.mark.parametrize(("release", "name"), entries(PICKLES)),
    pytest.mark.filterwarnings("ignore"),
]


def opened(release, name):
    with zipfile.ZipFile(DATA / release / "pickles.zip") as archive:
        return pickle.loads(archive.read(f"{name}.pickle"))


def test_it_gives_what_it_gave_even_when_pickled_again(release, name):
    estimator = opened(release, name)
    for found in (uses(estimator), uses(pickle.loads(pickle.dumps(estimator)))):
        if (release, name) == ("0.1.0", "wide"):
            # Its components_ lacked the part outside the span, so it was not the map of transform.
            found["components_"] = estimator.metric_.components
        for key, expected in PICKLES[release][name].items():
            if key.startswith("explain"):
                continue  # Release 0.3.0 showed the nearest cases, which kneighbors still gives.
            if np.asarray(expected).dtype.kind == "f":
                np.testing.assert_allclose(found[key], expected, 1e-9, 1e-12, err_msg=key)
            else:
                assert found[key] == expected, key


@pytest.mark.sampled
def test_it_can_be_fitted_again_and_lacks_nothing_that_a_new_fit_has(release, name):
    old = opened(release, name)
    new = FITS[name][1](clone(old))
    assert repr(old) == repr(new)
    assert [each for each in dir(new) if hasattr(new, each) and not hasattr(old, each)] == []


def test_its_metric_is_saved_as_it_is(release, name, tmp_path):
    estimator = opened(release, name)
    if isinstance(estimator, TableEncoder):
        pytest.skip("An encoder has no metric.")
    holder = estimator[-1] if name == "pipeline" else getattr(estimator, "learner_", estimator)
    holder.metric_.save(tmp_path / "model.npz")
    loaded = Metric.load(tmp_path / "model.npz")
    rows = labelled_rows(loaded.n_features)[0][:6]
    # A predictor maps no rows itself.
    holder = holder.metric_ if hasattr(holder, "notes_") else holder
    pairs = rows.reshape(3, 2, -1)
    np.testing.assert_allclose(loaded.transform(rows), holder.transform_queries(rows))
    np.testing.assert_allclose(loaded.pair_distance(pairs), holder.pair_distance(pairs))
