"""Ready-made metric learners."""

from kcml_plugins.methods.ard import ARD
from kcml_plugins.methods.boostmetric import BoostMetric
from kcml_plugins.methods.contrastive import MultiSimilarity, SupCon
from kcml_plugins.methods.covariance import Covariance
from kcml_plugins.methods.doublet_svm import DoubletSVM
from kcml_plugins.methods.frobmetric import FrobMetric
from kcml_plugins.methods.gmml import GMML
from kcml_plugins.methods.itml import ITML
from kcml_plugins.methods.kernel_classifier import KernelClassifierMetric
from kcml_plugins.methods.kissme import KISSME
from kcml_plugins.methods.klr import KLR
from kcml_plugins.methods.ldml import LDML
from kcml_plugins.methods.lfda import LFDA
from kcml_plugins.methods.lmnn import LMNN
from kcml_plugins.methods.lsml import LSML
from kcml_plugins.methods.mcml import MCML
from kcml_plugins.methods.mlkr import MLKR
from kcml_plugins.methods.mmc import MMC
from kcml_plugins.methods.multi_instance import MultiInstanceMetric
from kcml_plugins.methods.multi_task import MultiTaskMetric
from kcml_plugins.methods.nca import NCA
from kcml_plugins.methods.pcml import PCML
from kcml_plugins.methods.prior_svm import PriorSVM
from kcml_plugins.methods.rca import RCA
from kcml_plugins.methods.rfm import RFM
from kcml_plugins.methods.scml import SCML
from kcml_plugins.methods.sdml import SDML
from kcml_plugins.methods.seaml import SEAML
from kcml_plugins.methods.search_adapter import SearchAdapter
from kcml_plugins.methods.semi_supervised import SemiSupervisedMetric
from kcml_plugins.methods.triplet_svm import TripletSVM

__all__ = [
    "ARD",
    "GMML",
    "ITML",
    "KISSME",
    "KLR",
    "LDML",
    "LFDA",
    "LMNN",
    "LSML",
    "MCML",
    "MLKR",
    "MMC",
    "NCA",
    "PCML",
    "RCA",
    "RFM",
    "SCML",
    "SDML",
    "SEAML",
    "BoostMetric",
    "Covariance",
    "DoubletSVM",
    "FrobMetric",
    "KernelClassifierMetric",
    "MultiInstanceMetric",
    "MultiSimilarity",
    "MultiTaskMetric",
    "PriorSVM",
    "SearchAdapter",
    "SemiSupervisedMetric",
    "SupCon",
    "TripletSVM",
]  # fmt: skip
