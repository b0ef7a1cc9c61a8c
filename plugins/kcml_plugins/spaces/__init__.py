"""Spaces: what is learned, and how it scores two rows."""

from kcml_plugins.spaces.cosine import Cosine

__all__ = ["Cosine"]
