"""metric-learn 0.7's interface: ``from kcml_plugins import metric_learn``.

Each estimator hands its work to a method of :mod:`kcml_plugins.methods`, with ``scale=None``, and
keeps it as ``learner_``. An argument that only steered metric-learn's optimisers has no effect.
"""

from kcml_plugins.metric_learn import base_metric, constraints, exceptions
from kcml_plugins.metric_learn.constraints import Constraints
from kcml_plugins.metric_learn.covariance import Covariance
from kcml_plugins.metric_learn.itml import ITML, ITML_Supervised
from kcml_plugins.metric_learn.lfda import LFDA
from kcml_plugins.metric_learn.lmnn import LMNN
from kcml_plugins.metric_learn.lsml import LSML, LSML_Supervised
from kcml_plugins.metric_learn.mlkr import MLKR
from kcml_plugins.metric_learn.mmc import MMC, MMC_Supervised
from kcml_plugins.metric_learn.nca import NCA
from kcml_plugins.metric_learn.rca import RCA, RCA_Supervised
from kcml_plugins.metric_learn.scml import SCML, SCML_Supervised
from kcml_plugins.metric_learn.sdml import SDML, SDML_Supervised

__all__ = [
    "ITML", "LFDA", "LMNN", "LSML", "MLKR", "MMC", "NCA", "RCA", "SCML", "SDML", "Constraints",
    "Covariance", "ITML_Supervised", "LSML_Supervised", "MMC_Supervised", "RCA_Supervised",
    "SCML_Supervised", "SDML_Supervised", "base_metric", "constraints", "exceptions",
]  # fmt: skip
