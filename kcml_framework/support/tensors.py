"""Moving arrays to a PyTorch device."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def to_device(array: NDArray[Any], device: Any) -> Any:
    """Copy ``array`` to ``device``."""
    import torch

    return torch.tensor(np.ascontiguousarray(array), device=device)


def block_entries(device: Any) -> int:
    """Return the size of a temporary block: 1 GB of float64 to fill a GPU, 32 MB on a CPU."""
    return 2**22 if str(device).startswith("cpu") else 2**27
