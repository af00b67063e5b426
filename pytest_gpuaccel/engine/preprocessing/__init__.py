"""Scalers, encoders, Normalizer and PolynomialFeatures."""

from pytest_gpuaccel.engine.preprocessing import (
    encoders,
    functions,
    label_encoder,
    max_abs_scaler,
    min_max_scaler,
    normalizer,
    polynomial,
    rescaling,
    robust_scaler,
    standard_scaler,
    text_columns,
)
from pytest_gpuaccel.engine.preprocessing.categories import look_up
from pytest_gpuaccel.engine.preprocessing.normalizer import normalize_rows

__all__ = ["FUNCTIONS", "SPECS", "look_up", "normalize_rows", "rescaling", "text_columns"]

FUNCTIONS = functions.FUNCTIONS
SPECS = (
    *encoders.SPECS,
    *label_encoder.SPECS,
    *max_abs_scaler.SPECS,
    *min_max_scaler.SPECS,
    *normalizer.SPECS,
    *polynomial.SPECS,
    *robust_scaler.SPECS,
    *standard_scaler.SPECS,
)
