"""Judging metrics: scores, comparisons, tuning and pictures."""
