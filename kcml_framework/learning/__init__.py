"""From data to a metric: the scaling, the safeguards and the estimators."""
