"""The model r(M) + C Σ w loss(s, t): constraints, parts, problems and solutions."""
