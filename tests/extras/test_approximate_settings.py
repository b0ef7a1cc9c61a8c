"""What the approximate miners hand to Faiss."""

import numpy as np
import pytest

from cases import blobs
from kcml_framework.support.threads import threads
from kcml_plugins.miners import ApproximateDoublets, ApproximateTriplets

pytestmark = pytest.mark.extras


@pytest.mark.parametrize("miner", [ApproximateDoublets, ApproximateTriplets])
@pytest.mark.parametrize("integer", [np.int64, np.int32, np.uint8])
@pytest.mark.parametrize("name", ["n_probes", "n_similar", "n_dissimilar", "n_jobs"])
def test_a_numpy_integer_does_what_a_python_one_does(miner, integer, name):
    def mine(value):
        settings = {"n_probes": 2, name: value}
        with threads(settings.pop("n_jobs", None)):
            return miner(**settings).mine(*blobs(), np.random.RandomState(0)).indices

    np.testing.assert_array_equal(mine(integer(3)), mine(3))
