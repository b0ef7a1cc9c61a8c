"""Run in the peers' own environment: fit once, and print the seconds and L as JSON."""

import importlib
import json
import sys
import time

import numpy as np


def metric_learn(module, arrays, estimator, **settings):
    # Its SDML passes a starting point that this scikit-learn's graphical lasso no longer takes.
    lasso = module.sdml.graphical_lasso
    module.sdml.graphical_lasso = lambda *given, cov_init, **named: lasso(*given, **named)
    return getattr(module, estimator)(**settings).fit(**arrays).components_


def mlpack(module, arrays, **settings):
    fitted = module.lmnn(
        input_=arrays["X"], labels=arrays["y"], k=3, regularization=0.5, seed=1, **settings
    )
    return fitted["output"]


if __name__ == "__main__":
    name, path, settings = sys.argv[1:]
    module, arrays = importlib.import_module(name), dict(np.load(path))
    started = time.perf_counter()
    L = globals()[name](module, arrays, **json.loads(settings))
    print(json.dumps({"seconds": time.perf_counter() - started, "L": L.tolist()}))
