"""From a raw table to a metric or a predictor, with its votes, calibration and report."""
