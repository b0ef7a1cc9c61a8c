"""Rows that a user gave as a tensor, and that stay on its device.

They stand in for a NumPy array, so that scaling, rating and mining are written once. The few
operations that those need run on the device, where each table that results stays too. Whatever else
is asked of them is done on a copy on the host, so code that knows only NumPy is still right.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

from kcml_framework.compute.tensors import device_work, to_device, to_host
from kcml_framework.support.arrays import ResidentRows, as_rows, namespace
from kcml_framework.support.types import Matrix

_OF_FLOATS = {"add", "subtract", "multiply", "divide", "matmul", "greater", "less", "isfinite"}
_REDUCTIONS = {"min", "max", "sum", "mean", "var", "any", "all"}


class DeviceRows(NDArrayOperatorsMixin, ResidentRows):
    """A table on a PyTorch device. ``numpy.asarray`` gives it on the host."""

    def __init__(self, tensor: Any) -> None:
        self.tensor, self.shape, self.size = tensor, tuple(tensor.shape), tensor.numel()
        self.dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))

    @property
    def T(self) -> "DeviceRows":
        """The transpose."""
        return DeviceRows(self.tensor.T)

    def astype(self, dtype: DTypeLike, order: str = "K", copy: bool = True) -> "DeviceRows":
        """Return the table in this type."""
        converted = self._sent(self, dtype)
        return DeviceRows(converted.clone() if copy and converted is self.tensor else converted)

    def copy(self) -> "DeviceRows":
        """Return a copy on the same device."""
        return self.astype(self.dtype)

    def beside(self, array: Matrix) -> "DeviceRows":
        """Return a table of the host's on this device."""
        return DeviceRows(self._sent(array))

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        if any(isinstance(part, slice) and (part.step or 1) < 0 for part in parts):
            return _on_host(self)[index]
        return _result(self.tensor[self._index(index)])

    def __setitem__(self, index: Any, values: ArrayLike) -> None:
        self.tensor[self._index(index)] = self._sent(values, self.dtype)

    def __matmul__(self, other: Any) -> Any:
        if not sparse.issparse(other):
            return np.matmul(self, other)
        entries = other.tocoo()
        terms = (self[:, entries.row] * entries.data).tensor
        product = terms.new_zeros((len(self), other.shape[1]))
        return DeviceRows(product.index_add_(1, self._sent(entries.col, np.int64), terms))

    def __getattr__(self, name: str) -> Any:
        if name in _REDUCTIONS:
            return functools.partial(self._reduced, name)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(_on_host(self), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        values = to_host(self.tensor, dtype)
        return values.copy() if copy else values

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (out,), name = options.get("out", (None,))[:1], ufunc.__name__
        kinds = (each if np.isscalar(each) else as_rows(each).dtype for each in inputs)
        dtype = np.dtype(options.get("dtype") or np.result_type(*kinds))
        known = name in _OF_FLOATS if dtype.kind == "f" else name == "bitwise_or"
        plain = method == "__call__" and set(options) <= {"dtype", "out"}
        if not (known and plain and isinstance(out, DeviceRows | None)):
            return getattr(ufunc, method)(*_on_host(inputs), **_on_host(options))
        function = getattr(namespace(self.tensor), name)
        result = function(*(self._sent(each, dtype) for each in inputs))
        return _result(result if out is None else out.tensor.copy_(result))

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> Any:
        xp = namespace(self.tensor)
        if function is np.shape:
            return self.shape
        if function is np.empty_like and len(given) == 1:
            empty = self._sent(np.empty(0, options.get("dtype") or self.dtype))
            return _result(empty.new_empty(options.get("shape") or self.shape))
        if function is np.einsum and set(options) <= {"dtype"}:
            dtype = options.get("dtype") or np.result_type(*(each.dtype for each in given[1:]))
            return _result(xp.einsum(given[0], *(self._sent(each, dtype) for each in given[1:])))
        if function is np.concatenate and len(given) == 1 and not options:
            return _result(xp.concat([self._sent(each) for each in given[0]]))
        if function is np.clip and len(given) == 3 and all(map(np.ndim, given[1:])) and not options:
            dtype = np.result_type(*(as_rows(each).dtype for each in given))
            return _result(xp.clamp(*(self._sent(each, dtype) for each in given)))
        return function(*_on_host(given), **_on_host(options))

    def _reduced(self, name: str, axis: int | None = None, dtype: Any = None, **more: Any) -> Any:
        if more:
            more |= {} if dtype is None else {"dtype": dtype}
            return getattr(_on_host(self), name)(axis, **more)
        return _result(getattr(namespace(self.tensor), name)(self._sent(self, dtype), axis=axis))

    def _index(self, index: Any) -> Any:
        if isinstance(index, tuple):
            return tuple(map(self._index, index))
        return self._sent(index) if isinstance(index, np.ndarray | DeviceRows) else index

    def _sent(self, values: Any, dtype: Any = None) -> Any:
        return to_device(values, self.tensor.device, dtype)


def resident(X: Any, device: Any) -> Any:
    """Return a table of numbers that is a tensor on this device as rows that stay there, else X."""
    if not hasattr(X, "detach") or str(device) not in (X.device.type, str(X.device)):
        return X
    if X.ndim != 2 or not X.numel() or X.is_complex():
        return X
    tensor = X.detach().to_dense()
    if not tensor.is_floating_point():
        return DeviceRows(tensor.double())
    return DeviceRows(tensor.float() if tensor.element_size() < 4 else tensor)


def mapped_on_device(transform: Callable[[Any], Any], X: Any, device: Any = None) -> Any:
    """Return ``transform(X)``: a tensor, if X is one on a GPU or on this device."""
    rows = resident(resident(X, device), "cuda")
    if rows is X:
        return transform(X)
    with device_work():
        return transform(rows).tensor


def _result(tensor: Any) -> Any:
    return DeviceRows(tensor) if tensor.ndim == 2 else to_host(tensor)[()]


def _on_host(value: object) -> Any:
    """Fetch any rows in the value. They are read-only, since a change to a copy would be lost."""
    if isinstance(value, dict):
        return {name: _on_host(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_on_host, value))
    if not isinstance(value, DeviceRows):
        return value
    array = np.asarray(value)
    array.flags.writeable = False
    return array
