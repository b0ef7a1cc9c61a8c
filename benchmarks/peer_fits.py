"""Run in the peers' own environment: fit once, and print the seconds and L as JSON."""

import json
import sys
import time

import metric_learn
import mlpack
import numpy as np


def metric_learn_lmnn(X, y):
    return metric_learn.LMNN(n_neighbors=3, random_state=0).fit(X, y).components_


def metric_learn_itml(pairs, y, bounds):
    return metric_learn.ITML(random_state=0).fit(pairs, y, bounds=bounds).components_


def mlpack_lmnn(X, y, **settings):
    return mlpack.lmnn(input_=X, labels=y, k=3, regularization=0.5, seed=1, **settings)["output"]


if __name__ == "__main__":
    name, path, settings = sys.argv[1:]
    arrays = dict(np.load(path))
    started = time.perf_counter()
    L = globals()[name](**arrays, **json.loads(settings))
    print(json.dumps({"seconds": time.perf_counter() - started, "L": L.tolist()}))
