"""Predicting a label from known rows under a metric: votes, their calibration, and their scores."""
