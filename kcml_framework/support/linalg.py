"""Matrix decompositions that Ctrl-C can interrupt.

Python hears a signal only between calls, and one call of LAPACK on a large matrix takes many
seconds. A large one therefore runs in a thread, which an interrupt leaves to finish on its own.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kcml_framework.support.threads import limit_blas

# Rows × columns × the lesser of the two: below this, a decomposition takes a fraction of a second.
_QUICK_WORK = 3e8
# On Windows a wait without a time limit cannot be interrupted by Ctrl-C.
_PATIENCE_SECONDS = 0.2


def eigh(M: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the rising eigenvalues of a symmetric matrix, and its eigenvectors as columns."""
    values, vectors = _interruptibly(np.linalg.eigh, M)
    return values, vectors


def svd(A: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the thin singular value decomposition, as ``numpy.linalg.svd`` does."""
    left, sizes, right = _interruptibly(lambda A: np.linalg.svd(A, full_matrices=False), A)
    return left, sizes, right


def _interruptibly(decompose: Callable[[Any], Any], A: NDArray[Any]) -> Any:
    if A.size * min(A.shape) < _QUICK_WORK:
        return decompose(A)
    result: Future[Any] = Future()

    def work() -> None:
        try:
            limit_blas()
            result.set_result(decompose(A))
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=work, name="kcml-lapack", daemon=True).start()
    while not result.done():
        wait([result], _PATIENCE_SECONDS)
    return result.result()
