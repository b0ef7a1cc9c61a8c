"""Symmetric matrices, and decompositions that Ctrl-C interrupts and threads run side by side.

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

from kcml_framework.support.array_api import (
    from_tensor,
    identity_like,
    is_tensor,
    like,
    namespace,
)
from kcml_framework.support.threads import limit_blas
from kcml_framework.support.tolerances import ASYMMETRY, SUM_ROUNDING
from kcml_framework.support.types import Matrix, Vector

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


def symmetric_part(M: Matrix) -> Matrix:
    """Return ``(M + M.T) / 2``. M may be a diagonal, whose ``.T`` PyTorch deprecates."""
    return (M + M.swapaxes(0, -1)) / 2


def is_symmetric(M: Matrix) -> bool:
    """Say whether a user's matrix is square, and symmetric but for rounding."""
    return M.ndim == 2 and M.shape == M.T.shape and abs(M - M.T).max() <= ASYMMETRY * abs(M).max()


def positive_part(M: Matrix) -> Matrix:
    """Return the nearest PSD matrix: symmetric ``M`` with its negative eigenvalues set to zero.

    A vector stands for the diagonal matrix that holds it.
    """
    if M.ndim == 1:
        return M.clip(min=0.0)
    if is_psd(M):
        return M
    L = psd_factor(M)
    return L.T @ L


def psd_factor(M: Matrix) -> Matrix:
    """Return a square L for which ``L.T @ L`` is the positive part of the symmetric matrix M.

    If M is PSD, each entry keeps its relative accuracy even when the features' scales differ by
    many orders of magnitude, which a plain eigendecomposition would lose.
    """
    # The positive part of any other matrix is not that of the rescaled one.
    sizes = _sizes(M) if is_psd(M) else namespace(M).ones_like(M[0])
    values, vectors = eigh(M / sizes / sizes[:, None])
    return (vectors * values.clip(min=0.0) ** 0.5).T * (sizes * M.any(axis=0))


def is_psd(M: Matrix) -> bool:
    """Say whether symmetric M is PSD but for rounding, at a tenth of the cost of `eigh`."""
    linalg = namespace(M).linalg
    sizes = _sizes(M)
    try:
        linalg.cholesky(M / sizes / sizes[:, None] + SUM_ROUNDING * len(M) * identity_like(M))
    except linalg.LinAlgError:
        return False
    return True


def eigenvalues_of(M: Matrix) -> Vector:
    """Return the eigenvalues of M's symmetric part. A vector stands for a diagonal matrix."""
    decompose = namespace(M).linalg.eigvalsh
    return from_tensor(M if M.ndim == 1 else _interruptibly(decompose, symmetric_part(M)))


def map_eigenvalues(function: Callable[[Vector], Vector], M: Matrix) -> Matrix:
    """Return the matrix that has M's eigenvectors, and the function of its eigenvalues.

    The function is given a NumPy array, also if M is on a device.
    """
    values, vectors = (M, None) if M.ndim == 1 else eigh(symmetric_part(M))
    values = like(function(from_tensor(values)), M)
    return values if vectors is None else symmetric_part(vectors * values @ vectors.T)


def _sizes(M: Matrix) -> Vector:
    """Return the divisors of M's rows and columns that give it a unit diagonal."""
    return abs(M.diagonal()).clip(min=1e-60 * abs(M).max() or 1.0) ** 0.5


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
