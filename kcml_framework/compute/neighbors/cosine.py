"""The documents of greatest cosine with each query, in memory that does not grow with them."""

import numpy as np

from kcml_framework.compute.jit import kernel
from kcml_framework.support.arrays import blocks, unit_rows
from kcml_framework.support.threads import parallel_run, threads
from kcml_framework.support.types import Indices, Matrix

# A tile of products stays in the second-level cache until it has been scanned.
_QUERIES = 256
_DOCUMENTS = 1024
# This many documents are brought to unit length at a time.
_CHUNK = 32_768


def nearest_by_cosine(queries: Matrix, documents: Matrix, k: int) -> Indices:
    """Return each query's k best documents, best first, by cosines in float32.

    Ties go to the lower number, and a row of zeros has a cosine of 0 with every other.
    """
    k = min(k, len(documents))
    queries = _units(queries)
    cosines = np.full((len(queries), k), -np.inf, np.float32)
    found = np.zeros((len(queries), k), np.int64)
    with threads():
        for chunk in blocks(len(documents), _CHUNK):
            units = _units(documents[chunk])

            def search(block: slice, units: Matrix = units, first: int = chunk.start) -> None:
                for tile in blocks(len(units), _DOCUMENTS):
                    products = queries[block] @ units[tile].T
                    _keep_best(products, first + tile.start, cosines[block], found[block])

            parallel_run(search, blocks(len(queries), _QUERIES))
    return found


def _units(X: Matrix) -> Matrix:
    return np.asarray(unit_rows(np.asarray(X, np.result_type(X.dtype, np.float32))), np.float32)


@kernel
def _keep_best(products: Matrix, first: int, cosines: Matrix, found: Indices) -> None:
    last = cosines.shape[1] - 1
    for query in range(len(products)):
        own = products[query]
        best = cosines[query]
        numbers = found[query]
        bar = best[last]
        for place in range(len(own)):
            value = own[place]
            if value > bar:
                slot = last
                while slot > 0 and best[slot - 1] < value:
                    best[slot] = best[slot - 1]
                    numbers[slot] = numbers[slot - 1]
                    slot -= 1
                best[slot] = value
                numbers[slot] = first + place
                bar = best[last]
