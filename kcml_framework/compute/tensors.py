"""Moving arrays to and from a PyTorch device, within its memory."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from kcml_framework.support.array_api import DEVICE_REMEDY, device_work, is_tensor, namespace
from kcml_framework.support.arrays import blocks, positive_or
from kcml_framework.support.checks import import_extra
from kcml_framework.support.memory import TooLargeError, require_memory
from kcml_framework.support.types import Matrix, Vector

# A temporary block has at most this many entries, which fill a GPU or stay in a CPU's cache...
_GPU_ENTRIES = 2**27
_CPU_ENTRIES = 2**22
# ...and all the temporaries of one block take up to this many bytes an entry.
_BYTES_PER_ENTRY = 64


def check_device(device: str) -> None:
    """Refuse a device that PyTorch cannot use."""
    torch = import_extra("torch", "gpu", f"device={device!r}")
    try:
        namespace(torch.zeros(1, dtype=torch.float64, device=device).cpu())
        # PyTorch warns once in a process that such tensors are new.
        with warnings.catch_warnings(action="ignore"):
            to_device(sparse.csr_array((1, 1)), device)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise ValueError(
            f"PyTorch cannot use `device={device!r}`: {error}. Leave it out, for the CPU."
        ) from error


def to_device(array: Any, device: Any, dtype: Any = None) -> Any:
    """Return a dense or sparse array, or a tensor, as a tensor there, in a NumPy ``dtype``."""
    import torch

    if sparse.issparse(array):
        table = sparse.csr_array(array, dtype=dtype, copy=True)
        table.sum_duplicates()
        parts = (to_device(each, device) for each in (table.indptr, table.indices, table.data))
        return csr_tensor(*parts, shape=table.shape)  # type: ignore[misc]
    if not is_tensor(array):
        array = torch.tensor(np.asarray(array, order="C"), device=device)
    return array.to(device, dtype and getattr(torch, np.dtype(dtype).name))


def csr_tensor(starts: Any, columns: Any, values: Any, shape: tuple[int, int]) -> Any:
    """Return the sparse tensor whose rows begin at these places of ``columns`` and ``values``."""
    import torch

    settings = {"device": values.device, "check_invariants": False}
    return torch.sparse_csr_tensor(starts, columns, values, shape, **settings)


def mapped_tensor(X: Any, L: Matrix, centre: Vector | None) -> Matrix:
    """Return ``X @ L.T`` on X's device; with a ``centre``, less its image and at unit length."""
    with device_work():
        rows = X.detach().to_dense()
        narrow = rows.is_floating_point() and rows.element_size() < 8
        factor = to_device(L.T, X.device)
        shift = 0 if centre is None else to_device(centre, X.device)
        mapped = (factor.float() if narrow else factor).new_empty((len(rows), len(L)))
        for block in blocks(len(rows), block_entries(X.device) // L.shape[1]):
            part = (rows[block].double() - shift) @ factor
            mapped[block] = (
                part if centre is None else part / positive_or(part.norm(dim=1), 1)[:, None]
            )
        return mapped


def free_bytes(device: Any) -> float | None:
    """Return the memory that a GPU has left, or None if the device is no GPU."""
    if not str(device).startswith("cuda"):
        return None
    import torch

    # PyTorch 2.4 takes no bare "cuda" here.
    device = torch.cuda.current_device() if (index := torch.device(device).index) is None else index
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return float(torch.cuda.mem_get_info(device)[0] + cached)


def block_entries(device: Any) -> int:
    """Return the size of a temporary block."""
    free = free_bytes(device)
    return _CPU_ENTRIES if free is None else min(_GPU_ENTRIES, int(free) // _BYTES_PER_ENTRY)


def require_on_device(n_bytes: float, what: str, device: Any) -> None:
    """Raise :class:`TooLargeError` unless ``n_bytes`` fit on the device."""
    free = free_bytes(device)
    if free is None:
        require_memory(n_bytes, what, DEVICE_REMEDY)
    elif n_bytes > free:
        raise TooLargeError(
            f"{what} needs about {n_bytes / 1e9:,.3g} GB on {device}, and {free / 1e9:,.3g} GB is "
            f"available. {DEVICE_REMEDY}"
        )
