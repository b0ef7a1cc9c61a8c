"""Penalties on a score that falls short of its target."""

from kcml_plugins.losses.exponential import Exponential
from kcml_plugins.losses.hinge import Hinge
from kcml_plugins.losses.huber_hinge import HuberHinge
from kcml_plugins.losses.linear import Linear
from kcml_plugins.losses.log_spread import LogSpread
from kcml_plugins.losses.logdet_slack import LogDetSlack
from kcml_plugins.losses.logistic import Logistic
from kcml_plugins.losses.multi_similarity import MultiSimilarity
from kcml_plugins.losses.neighbor_error import NeighborError
from kcml_plugins.losses.ramp import Ramp
from kcml_plugins.losses.regression_error import RegressionError
from kcml_plugins.losses.root_hinge import RootHinge
from kcml_plugins.losses.softmax import Softmax
from kcml_plugins.losses.squared_hinge import SquaredHinge

__all__ = [
    "Exponential", "Hinge", "HuberHinge", "Linear", "LogDetSlack", "LogSpread", "Logistic",
    "MultiSimilarity", "NeighborError", "Ramp", "RegressionError", "RootHinge", "Softmax",
    "SquaredHinge",
]  # fmt: skip
