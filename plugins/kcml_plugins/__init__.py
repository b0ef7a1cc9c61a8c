"""Everything built in: miners, regularizers, losses, bounds, solvers and methods."""
