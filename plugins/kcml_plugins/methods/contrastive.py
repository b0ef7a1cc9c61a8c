"""Cosines that are learned from class labels."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from kcml_framework.extend import Aim, Candidate, Method, Recipe, Task, parameters
from kcml_plugins import losses
from kcml_plugins.miners import BroadLists
from kcml_plugins.spaces.cosine_factory import FIXED_IN_COSINE, Cosine

# A class of fewer rows than this is weaker evidence, and weighs less.
_ENOUGH_ROWS = 100


@parameters
class _ClassCosines(Method):
    """A map of centred rows to unit length, held near the identity by ``‖L - I‖² / 2``.

    Parameters
    ----------
    n_components : int, optional
        Train a map to this many dimensions. It is held near the leading principal directions.
    C : float or "auto"
        The weight of the summed loss. Larger draws each class together, which suits retrieval.
        Smaller stays nearer the given embedding, which suits k-NN and classes that the fit has not
        seen. ``"auto"`` goes with the number of features over the mean size of a class.
    n_candidates : int, optional
        How many other rows each row is compared with. By default all of them up to 1,024 rows, and
        beyond that 96: the near ones, and a weighted sample of the rest that is drawn again for
        each round. ``solution_.sampled`` is then True, and the objective is an estimate.
    tol : float
        Stop when ten steps add less than this fraction to the gain so far.
    """

    n_components: int | None = None
    _: KW_ONLY
    C: float | str = "auto"
    n_candidates: int | None = None
    tol: float = 0.15

    fixed_parameters: ClassVar[dict[str, Any]] = FIXED_IN_COSINE
    #: ``C="auto"`` is this many times the features for each row of a class.
    _weight: ClassVar[float]

    def _loss_weight(self, task: Task) -> float:
        if self.C != "auto":
            return super()._loss_weight(task)
        size = 0 if task.y is None else len(task.y) / len(np.unique(task.y))
        return float(self._weight * task.X.shape[1] / max(size, _ENOUGH_ROWS))

    def C_values(self) -> list[float | str]:
        return ["auto", 10 * self._weight]

    def candidates(self, aim: Aim) -> list[Candidate]:
        return super().candidates(aim) if aim.embeddings and aim.kind == "classes" else []


@parameters
class SupCon(_ClassCosines):
    """Learn a cosine under which each row picks its classmates: the supervised contrastive loss.

    It minimises ``‖L - I‖² / 2 + C Σ softmax loss`` over the rows, where another row's score is
    ``cos(L (x - c), L (x' - c)) / temperature`` and c is the mean row. It is meant for embeddings.
    The problem is not convex, so nothing is proven.

    Parameters
    ----------
    temperature : float
        The difference of cosines at which one row is e times as likely as another.

    References
    ----------
    Khosla and others, "Supervised Contrastive Learning", 2020.
    """

    _: KW_ONLY
    temperature: float = 0.1

    _weight = 0.01

    def recipe(self) -> Recipe:
        miner = BroadLists(self.n_candidates)
        return Recipe("frobenius", "softmax", miner, space=Cosine(self.temperature))


@parameters
class MultiSimilarity(_ClassCosines):
    """Learn a cosine that is above a base for classmates, and below it for other rows.

    It minimises ``‖L - I‖² / 2 + C Σ multi-similarity loss`` over the rows. Every pair counts: the
    paper's mining step is left out. It is meant for embeddings. The problem is not convex, so
    nothing is proven.

    Parameters
    ----------
    alpha, beta : float
        How much the loss dwells on a row's farthest classmates, and on its nearest other rows.
    base : float
        The cosine that should part the two.

    References
    ----------
    Wang, Han, Huang, Dong and Scott, "Multi-Similarity Loss with General Pair Weighting for Deep
    Metric Learning", 2019.
    """

    _: KW_ONLY
    alpha: float = 2.0
    beta: float = 40.0
    base: float = 0.5

    _weight = 0.03

    def recipe(self) -> Recipe:
        loss = losses.MultiSimilarity(self.alpha, self.beta, self.base)
        return Recipe("frobenius", loss, BroadLists(self.n_candidates), space=Cosine())
