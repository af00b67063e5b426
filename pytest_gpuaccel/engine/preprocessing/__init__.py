"""Scalers, encoders, discretisers, and the other transformers of single features or rows."""

from pytest_gpuaccel.engine.preprocessing import (
    binarizer,
    discretizer,
    encoders,
    functions,
    label_binarizer,
    label_encoder,
    max_abs_scaler,
    min_max_scaler,
    normalizer,
    polynomial,
    power_transformer,
    quantile_transformer,
    rescaling,
    robust_scaler,
    standard_scaler,
    target_encoder,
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
    *binarizer.SPECS,
    *discretizer.SPECS,
    *label_binarizer.SPECS,
    *power_transformer.SPECS,
    *quantile_transformer.SPECS,
    *target_encoder.SPECS,
)
