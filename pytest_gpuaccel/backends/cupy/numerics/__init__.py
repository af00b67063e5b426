"""Numerics that estimator families share, each kernel beside the module that launches it."""
