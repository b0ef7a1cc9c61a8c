"""Exact, blocked neighbour search, in memory that grows linearly with the rows."""
