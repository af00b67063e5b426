"""Least squares, penalised regression and logistic regression."""

from pytest_gpuaccel.engine.linear_model import (
    hessians,
    lasso,
    least_squares,
    logistic,
    newton,
    prediction,
    ridge_cv,
)

__all__ = ["SPECS", "hessians", "newton", "prediction"]

SPECS = (*lasso.SPECS, *least_squares.SPECS, *logistic.SPECS, *ridge_cv.SPECS)
