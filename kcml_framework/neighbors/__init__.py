"""Exact, blocked neighbour search, in memory that grows linearly with the rows."""

from kcml_framework.neighbors.cosine import nearest_by_cosine
from kcml_framework.neighbors.radius import close_pairs
from kcml_framework.neighbors.search import class_neighbors, nearest_neighbors

__all__ = ["class_neighbors", "close_pairs", "nearest_by_cosine", "nearest_neighbors"]
