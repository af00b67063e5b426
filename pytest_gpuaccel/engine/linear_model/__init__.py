"""Least squares, penalised regression and logistic regression.

Start at an estimator's module, which calls the solvers beside it:

    linear_regression   an SVD, or `lsqr` for sparse data
    ridge               `ridge_solvers`: Cholesky, an SVD, conjugate gradients or `lsqr`
    ridge_cv            `leave_one_out`, or a search over `ridge_solvers`
    elastic_net         coordinate descent on a Gram matrix, or `fista` for wide data
    logistic            `logistic_solvers`: `lbfgs` or `newton`, on `log_loss` and `hessians`
    cv/                 LassoCV, ElasticNetCV and LogisticRegressionCV

`least_squares` and `operators` prepare the regressors' data, and `prediction` serves every fitted
linear model, including those of other families.
"""

from pytest_gpuaccel.engine.linear_model import (
    cv,
    elastic_net,
    hessians,
    linear_regression,
    logistic,
    newton,
    prediction,
    ridge,
    ridge_cv,
    ridge_function,
)

__all__ = ["FUNCTIONS", "SPECS", "hessians", "newton", "prediction"]

FUNCTIONS = ridge_function.FUNCTIONS
SPECS = (
    *cv.SPECS,
    *elastic_net.SPECS,
    *linear_regression.SPECS,
    *ridge.SPECS,
    *logistic.SPECS,
    *ridge_cv.SPECS,
)
