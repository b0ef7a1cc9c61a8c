"""From data to a metric: scaling, the estimators, the metric and its file."""
