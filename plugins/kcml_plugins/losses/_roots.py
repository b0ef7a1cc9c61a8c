"""What the losses on distances that are not squared share."""

from abc import abstractmethod

from kcml_framework.extend import (
    Constraints,
    ListLoss,
    Lists,
    Mask,
    Matrix,
    PairLists,
    Unlisted,
    namespace,
    tolerances,
)

#: A root is infinitely steep at zero, so no slope is taken nearer than this share of a distance.
SHORTEST = 1e-12


class RootLoss(ListLoss):
    """A loss on the distances of a list of pairs. Each score is minus a squared distance."""

    lists = PairLists
    takes_roots = True

    @abstractmethod
    def listed(self, constraints: Constraints) -> PairLists:
        """Return the lists that this loss makes of doublets, triplets or quadruplets."""

    def arranged(self, constraints: Constraints | Unlisted) -> Constraints | Unlisted:
        if isinstance(constraints, Lists | Unlisted):
            raise self._mismatch("it needs listed doublets, triplets or quadruplets")
        return self.listed(constraints[constraints.weights > 0])


def roots(scores: Matrix) -> tuple[Matrix, Mask]:
    """Return the distances, and whether each list is free of negative squared ones."""
    xp = namespace(scores)
    # On lists of two, einsum is several times as quick as sum.
    valid = xp.einsum("ij->i", scores.clip(0.0) + tolerances.NEGLIGIBLE * scores) <= 0
    return xp.sqrt((-scores).clip(0.0)), valid
