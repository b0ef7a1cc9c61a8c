"""Spaces: what is learned, and how it scores two rows."""

from kcml_plugins.spaces.cosine_factory import Cosine

__all__ = ["Cosine"]
