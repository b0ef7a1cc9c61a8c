"""Studies: data sets × methods × grids on the same folds, with ranks, tests and tables."""
