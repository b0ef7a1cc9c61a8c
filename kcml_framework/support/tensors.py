"""Moving arrays to the PyTorch device of the current fit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kcml_framework.support.resources import current_device


def to_device(array: NDArray[Any], device: Any = None) -> Any:
    """Copy ``array`` to ``device``, by default the current fit's."""
    import torch

    return torch.tensor(np.ascontiguousarray(array), device=device or current_device())


def block_entries() -> int:
    """Return the size of a temporary block: 1 GB of float64 to fill a GPU, 32 MB on a CPU."""
    return 2**22 if str(current_device()).startswith("cpu") else 2**27
