"""Scores of predictions that are still on the device."""

from pytest_gpuaccel.engine.metrics.regression import r2

__all__ = ["r2"]
