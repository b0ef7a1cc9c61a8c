"""What lets one function take NumPy's arrays and PyTorch's tensors alike."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from kcml_framework.support.checks import import_extra
from kcml_framework.support.memory import TooLargeError
from kcml_framework.support.types import Function, Matrix

DEVICE_REMEDY = "Use fewer rows or dimensions, free the device of other work, or use device=None."


def portable(method: Function) -> Function:
    """Mark a method as written with :func:`namespace`, so that it may run on a device."""
    method.is_portable = True  # type: ignore[attr-defined]
    return method


def is_portable(owner: object, *methods: str) -> bool:
    """Say whether each of these methods is marked. An override does not inherit the mark."""
    return all(hasattr(getattr(owner, name), "is_portable") for name in methods)


def is_tensor(array: object) -> bool:
    """Say whether this is one of PyTorch's tensors."""
    return hasattr(array, "detach")


def namespace(array: Any) -> Any:
    """Return the module whose array API functions take this array: NumPy, or a device's."""
    return import_extra("array_api_compat.torch", "gpu", "A device") if is_tensor(array) else np


def like(array: Any, other: Any) -> Any:
    """Return a NumPy array as it is or, if ``other`` is a tensor, on its device and in its type."""
    return other.new_tensor(np.ascontiguousarray(array)) if is_tensor(other) else array


def from_tensor(values: Any) -> Any:
    """Return PyTorch's tensors as arrays, a lazy polars table whole, and anything else as it is."""
    if hasattr(type(values), "collect"):
        return values.collect()
    if isinstance(values, list | tuple) and len(values) and is_tensor(values[0]):
        return [from_tensor(value) for value in values]
    if not is_tensor(values):
        return values
    tensor = values.detach().cpu().to_dense()
    # NumPy has no bfloat16, and float32 holds every narrower float exactly.
    narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if narrow else tensor).numpy()


def inner(A: Matrix, B: Matrix) -> float:
    """Return the sum of the products of two arrays' entries."""
    return float(A.ravel() @ B.ravel())


def norm(A: Matrix) -> float:
    """Return the root of the sum of the squared entries."""
    return float(namespace(A).linalg.norm(A))


def identity_like(M: Matrix) -> Matrix:
    """Return the identity that has the size of a square M, and is where M is."""
    xp = namespace(M)
    return xp.diag(xp.ones_like(M[0]))


def stays(X: Any, device: Any = None) -> bool:
    """Say whether X is a tensor whose map is to be one too: on a GPU, or on this device."""
    return is_tensor(X) and (X.is_cuda or str(device) in (X.device.type, str(X.device)))


@contextmanager
def device_work() -> Iterator[None]:
    """Run the block outside the caller's PyTorch modes, and report a device that runs out.

    Autocast would round the products, and the fit's other threads could not fill a tensor that was
    made in inference mode.
    """
    with ExitStack() as modes:
        if torch := sys.modules.get("torch"):
            modes.enter_context(torch.inference_mode(False))
            for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
                modes.enter_context(torch.autocast(kind, enabled=False))
        try:
            yield
        except RuntimeError as error:
            if type(error).__name__ != "OutOfMemoryError":
                raise
            raise TooLargeError(f"The device ran out of memory. {DEVICE_REMEDY}") from error
