"""Scalers, encoders, Normalizer and PolynomialFeatures."""

from pytest_gpuaccel.engine.preprocessing import (
    encoders,
    normalizer,
    polynomial,
    range_scalers,
    scalers,
)
from pytest_gpuaccel.engine.preprocessing.rescaling import written_over

__all__ = ["SPECS", "written_over"]

SPECS = (
    *encoders.SPECS,
    *normalizer.SPECS,
    *polynomial.SPECS,
    *range_scalers.SPECS,
    *scalers.SPECS,
)
