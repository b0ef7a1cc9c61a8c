"""What the model is given of this package: the host's routines, and the backends by name."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from kcml_framework.compute.cluster import ClusterBackend
from kcml_framework.compute.device import TorchBackend
from kcml_framework.compute.geometry import squared_distances
from kcml_framework.compute.native import NativeBackend
from kcml_framework.compute.neighbors.cosine import nearest_by_cosine
from kcml_framework.compute.neighbors.radius import close_pairs
from kcml_framework.compute.neighbors.search import class_neighbors, nearest_neighbors
from kcml_framework.compute.operator_kernels import distinct_pairs, squared_norms, triangle_features
from kcml_framework.compute.tensors import check_device
from kcml_framework.model.backends import Backend, Host
from kcml_framework.support.progress import set_within
from kcml_framework.support.threads import threads

_DEVICE: ContextVar[str | None] = ContextVar("kcml_device", default=None)


@contextmanager
def resources(n_jobs: int | None = None, device: str | None = None) -> Iterator[None]:
    """Run the block on ``n_jobs`` threads.

    ``device`` names the PyTorch device for whatever in the block is handed no backend of its own.
    None keeps the enclosing block's setting, or else means all cores and no PyTorch.
    """
    if device is not None:
        check_device(device)
    with threads(n_jobs), set_within(_DEVICE, device or _DEVICE.get()):
        yield


def _backend_named(device: str | None) -> Backend:
    if device == "dask":
        return ClusterBackend()
    device = _DEVICE.get() if device is None else device
    return NativeBackend() if device is None else TorchBackend(device)


HOST = Host(
    _backend_named,
    *(class_neighbors, nearest_neighbors, nearest_by_cosine, close_pairs),
    *(squared_distances, distinct_pairs, squared_norms, triangle_features),
)
