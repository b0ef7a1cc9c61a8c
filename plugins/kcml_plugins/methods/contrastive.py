"""Cosines that are learned from class labels."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

from kcml_framework.extend import Aim, Candidate, Method, Recipe, parameters
from kcml_plugins import losses
from kcml_plugins.miners import BroadLists
from kcml_plugins.spaces import Cosine


@parameters
class _ClassCosines(Method):
    """A map of centred rows to unit length, held near the identity by ``‖L - I‖² / 2``.

    Parameters
    ----------
    n_components : int, optional
        Train a map to this many dimensions. It is held near the leading principal directions.
    C : float
        The weight of the summed loss. Smaller stays nearer the given embedding, which suits
        classes that the fit has not seen.
    n_candidates : int, optional
        How many other rows each row is compared with. By default all of them up to 1,024 rows, and
        beyond that 96: the near ones, and a weighted sample of the rest that is drawn again for
        each round. ``solution_.sampled`` is then True, and the objective is an estimate.
    tol : float
        Stop when ten steps add less than this fraction to the gain so far.
    """

    n_components: int | None = None
    _: KW_ONLY
    C: float = 1.0
    n_candidates: int | None = None
    tol: float = 0.15

    fixed_parameters: ClassVar[dict[str, Any]] = Cosine.fixed_parameters

    def C_values(self) -> list[float]:
        return [self.C, 5 * self.C]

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
    C: float = 0.03
    temperature: float = 0.1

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
    C: float = 0.1
    alpha: float = 2.0
    beta: float = 40.0
    base: float = 0.5

    def recipe(self) -> Recipe:
        loss = losses.MultiSimilarity(self.alpha, self.beta, self.base)
        return Recipe("frobenius", loss, BroadLists(self.n_candidates), space=Cosine())
