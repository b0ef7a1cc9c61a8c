"""Penalties on M, and sets for it."""

from kcml_plugins.regularizers.capped_trace import CappedTrace
from kcml_plugins.regularizers.frobenius import Frobenius
from kcml_plugins.regularizers.l1 import L1
from kcml_plugins.regularizers.l21 import L21
from kcml_plugins.regularizers.laplacian import Laplacian
from kcml_plugins.regularizers.logdet import LogDet
from kcml_plugins.regularizers.none import NoRegularizer
from kcml_plugins.regularizers.pull import Pull
from kcml_plugins.regularizers.sets import EigenvalueBox, TraceBall
from kcml_plugins.regularizers.trace import Trace
from kcml_plugins.regularizers.von_neumann import VonNeumann

__all__ = [
    "L1",
    "L21",
    "CappedTrace",
    "EigenvalueBox",
    "Frobenius",
    "Laplacian",
    "LogDet",
    "NoRegularizer",
    "Pull",
    "Trace",
    "TraceBall",
    "VonNeumann",
]  # fmt: skip
