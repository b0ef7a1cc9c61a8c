"""Learning a predictor from a raw table, and saying how well it does."""
