"""Spaces that only some methods need."""
