"""What a metric is learned from. Each kind checks itself, rates a metric, and splits into folds."""
