"""Gradient boosting on histograms, step for step as scikit-learn does it."""
