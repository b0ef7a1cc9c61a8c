"""Rules that give each doublet a bound."""

from kcml_plugins.bounds.adaptive import AdaptiveBounds
from kcml_plugins.bounds.percentile import PercentileBounds

__all__ = ["AdaptiveBounds", "PercentileBounds"]
