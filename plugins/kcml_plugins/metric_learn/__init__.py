"""metric-learn 0.7's interface: ``from kcml_plugins import metric_learn``.

Each estimator hands its work to a method of :mod:`kcml_plugins.methods`, with ``scale=None``, and
keeps it as ``learner_``. An argument that only steered metric-learn's optimisers has no effect.
"""

from kcml_plugins.metric_learn import constraints, exceptions
from kcml_plugins.metric_learn._local import LMNN, MLKR, NCA
from kcml_plugins.metric_learn._order import LSML, SCML, LSML_Supervised, SCML_Supervised
from kcml_plugins.metric_learn._pairs import (
    ITML,
    MMC,
    SDML,
    ITML_Supervised,
    MMC_Supervised,
    SDML_Supervised,
)
from kcml_plugins.metric_learn._scatter import LFDA, RCA, Covariance, RCA_Supervised
from kcml_plugins.metric_learn.constraints import Constraints

__all__ = [
    "ITML",
    "LFDA",
    "LMNN",
    "LSML",
    "MLKR",
    "MMC",
    "NCA",
    "RCA",
    "SCML",
    "SDML",
    "Constraints",
    "Covariance",
    "ITML_Supervised",
    "LSML_Supervised",
    "MMC_Supervised",
    "RCA_Supervised",
    "SCML_Supervised",
    "SDML_Supervised",
    "constraints",
    "exceptions",
]
