"""A table made ready for learning."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kcml_framework.cli.tables.encoding import Encoding


@dataclass(frozen=True, eq=False)
class Dataset:
    """The features and labels of a file, and what was decided on the way."""

    X: NDArray[np.float64]
    """The features, with gaps filled."""
    X_with_gaps: NDArray[np.float64]
    """The features with NaN in the gaps; the same array as ``X`` if there are none."""
    y: NDArray[Any] | None
    n_train: int
    """The number of leading rows that are the official training part, or 0."""
    encoding: Encoding
    ids: list[str] | None
    notes: list[str]
    kept: NDArray[np.bool_]
    """For each of the file's data rows, whether it is in ``X``."""

    @property
    def feature_names(self) -> list[str]:
        """A name for each column of ``X``."""
        return self.encoding.feature_names

    @property
    def label_name(self) -> str:
        """A heading for ``y``."""
        return self.encoding.name_of("label") or "label"

    @property
    def id_name(self) -> str:
        """A heading for ``ids``."""
        return self.encoding.name_of("id") or "id"
