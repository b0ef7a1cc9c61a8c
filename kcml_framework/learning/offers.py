"""What the tuner tells a learner, and what the learner offers it to try."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Aim(NamedTuple):
    """What the tuner is after, for a learner to choose its candidates by."""

    #: ``"classes"``, ``"partial"``, ``"target"``, ``"constraints"`` or ``"matches"``.
    kind: str
    scoring: str
    n_rows: int
    n_columns: int

    @property
    def votes(self) -> bool:
        """Whether the nearest rows are to name a class."""
        return self.scoring == "accuracy" and self.kind != "constraints"

    @property
    def verifies(self) -> bool:
        """Whether one threshold is to part similar pairs from the others."""
        return self.scoring in ("roc_auc", "eer")


class Candidate(NamedTuple):
    """Settings that a learner offers the tuner, and the values of C to try with them."""

    settings: dict[str, Any]
    Cs: Sequence[float] = ()
