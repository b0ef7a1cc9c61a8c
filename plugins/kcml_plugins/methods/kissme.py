"""KISS metric learning."""

from kcml_framework.extend import Aim, Candidate, Miner, Task, parameters
from kcml_plugins.methods._scatter import InverseMethod, Scatter
from kcml_plugins.miners import RandomDoublets


@parameters
class KISSME(InverseMethod):
    """The likelihood ratio of two Gaussians, for the differences of similar and of other pairs.

    M is the positive part of ``inverse(C_S) - inverse(C_D)``, their mean scatters' inverses.

    Parameters
    ----------
    n_pairs : int, optional
        How many random pairs to draw from labels: by default four a row, and at least 2,000.

    References
    ----------
    Köstinger, Hirzer, Wohlhart, Roth and Bischof, "Large Scale Metric Learning from Equivalence
    Constraints", 2012.
    """

    n_pairs: int | None = None

    def make_miner(self) -> Miner:
        return RandomDoublets(self.n_pairs)

    def terms(self, task: Task) -> list[tuple[float, Scatter]]:
        return [(1.0, self.pair_scatter(task, True)), (-1.0, self.pair_scatter(task, False))]

    def candidates(self, aim: Aim) -> list[Candidate]:
        wanted = aim.verifies or aim.kind == "constraints"
        return [Candidate({})] if wanted else []
