"""Running a solver on a problem: once, or round after round where constraints are unlisted."""
