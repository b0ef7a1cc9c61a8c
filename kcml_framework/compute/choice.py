"""The backend that a learner's ``device`` stands for."""

from kcml_framework.compute.backends import Backend, NativeBackend
from kcml_framework.compute.cluster import ClusterBackend
from kcml_framework.compute.device import TorchBackend


def backend_for(device: str | Backend | None = None) -> Backend:
    """Return a backend as it is, that of ``"dask"`` or a PyTorch device, or else the native one."""
    if device is None:
        return NativeBackend()
    if isinstance(device, Backend):
        return device
    return ClusterBackend() if device == "dask" else TorchBackend(device)
