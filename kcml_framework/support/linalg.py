"""Matrix decompositions that Ctrl-C can interrupt, and that threads can run side by side.

Python hears a signal only between calls, and one call of LAPACK on a large matrix takes many
seconds. A large one therefore runs in a thread, which an interrupt leaves to finish on its own.
"""

import ctypes
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import LowLevelCallable
from scipy.linalg import cython_lapack

from kcml_framework.support.array_api import is_tensor, namespace
from kcml_framework.support.threads import limit_blas

# Rows × columns × the lesser of the two: below this, a decomposition takes a fraction of a second.
_QUICK_WORK = 3e8
# On Windows a wait without a time limit cannot be interrupted by Ctrl-C.
_PATIENCE_SECONDS = 0.2


def eigh(M: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the rising eigenvalues of a symmetric matrix, and its eigenvectors as columns."""
    return _interruptibly(namespace(M).linalg.eigh, M)


def svd(A: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the thin singular value decomposition, as ``numpy.linalg.svd`` does."""
    return _interruptibly(functools.partial(namespace(A).linalg.svd, full_matrices=False), A)


def cholesky(A: NDArray[Any]) -> NDArray[Any]:
    """Return a symmetric A's Cholesky factor, in its lower triangle. It may overwrite A."""
    return _on_lower_triangle("potrf", A.T)


def cholesky_inverse(factor: NDArray[Any]) -> NDArray[Any]:
    """Return the lower triangle of A's inverse, given that factor. It may overwrite the factor."""
    return np.tril(_on_lower_triangle("potri", factor))


def _on_lower_triangle(routine: str, A: NDArray[Any]) -> NDArray[Any]:
    """Call LAPACK. SciPy's own calls hold the GIL, which would leave all other threads waiting."""
    A = np.asfortranarray(A)
    size = ctypes.byref(ctypes.c_int(len(A)))
    failed = ctypes.c_int()
    call = _lapack(("s" if A.itemsize == 4 else "d") + routine)
    call(b"L", size, A.ctypes, size, ctypes.byref(failed))
    if failed:
        raise np.linalg.LinAlgError("The kernel matrix is not positive definite.")
    return A


@functools.cache
def _lapack(name: str) -> Any:
    capsule = cython_lapack.__pyx_capi__[name]
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(
        capsule, LowLevelCallable(capsule).signature.encode()
    )
    return ctypes.CFUNCTYPE(None)(address)


def _interruptibly(decompose: Callable[[Any], Any], A: NDArray[Any]) -> Any:
    if is_tensor(A) or A.size * min(A.shape) < _QUICK_WORK:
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
