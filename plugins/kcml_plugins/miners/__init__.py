"""Ways to turn labels into constraints."""

from kcml_plugins.miners.approximate import ApproximateDoublets, ApproximateTriplets
from kcml_plugins.miners.class_lists import BroadLists, ClassLists
from kcml_plugins.miners.impostors import Impostors
from kcml_plugins.miners.match_lists import MatchLists
from kcml_plugins.miners.mixed_triplets import MixedTriplets
from kcml_plugins.miners.nearest import NearestDoublets, NearestTriplets
from kcml_plugins.miners.neighbor_lists import NeighborLists
from kcml_plugins.miners.random_doublets import RandomDoublets
from kcml_plugins.miners.random_quadruplets import RandomQuadruplets

__all__ = [
    "ApproximateDoublets", "ApproximateTriplets", "BroadLists", "ClassLists", "Impostors",
    "MatchLists", "MixedTriplets", "NearestDoublets", "NearestTriplets", "NeighborLists",
    "RandomDoublets", "RandomQuadruplets",
]  # fmt: skip
