"""GaussianMixture."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.comparison import Agreement
from pytest_gpuaccel.backends.cupy.agreement import clusterings, outputs
from pytest_gpuaccel.backends.cupy.job import Job
from pytest_gpuaccel.backends.cupy.mixture_steps import Steps, result_dtype, weighted_log_densities
from pytest_gpuaccel.backends.cupy.numerics import columns, draws, gaussians
from pytest_gpuaccel.backends.cupy.parameters import (
    ARRAY_OR_NONE,
    SEED,
    Parameters,
)
from pytest_gpuaccel.backends.cupy.refusals import RefusedInput
from pytest_gpuaccel.backends.cupy.support import Support
from pytest_gpuaccel.device.interface import DeviceArray, HostArray


def fit(job: Job, X: Any, y: Any = None) -> None:
    fit_predict(job.on_device, X)


def fit_predict(job: Job, X: Any, y: Any = None) -> Any:
    model, generator = job.model, job.generator()
    X = job.load(job.validate(X, reset=True))
    # As many rows as scikit-learn's checks ask for.
    rows = np.zeros((min(len(X), max(model.n_components, 2)), X.shape[1]), X.dtype)
    steps = Steps(job, X, generator)
    with job.features_kept():
        sklearn_private.fit_mixture(
            model, rows, generator, steps.start, steps.expect, steps.maximise
        )
    return job.output(steps.shares.argmax(axis=0))


def predict(job: Job, X: Any) -> Any:
    return _map_rows(job, X, lambda logs, _: logs.argmax(axis=0))


def predict_proba(job: Job, X: Any) -> Any:
    def shares(logs: DeviceArray, dtype: Any) -> DeviceArray:
        gaussians.normalise(job.device, logs)
        return job.device.xp.exp(logs).T.astype(dtype, order="C")

    return _map_rows(job, X, shares)


def score_samples(job: Job, X: Any) -> Any:
    return _map_rows(
        job, X, lambda logs, dtype: gaussians.normalise(job.device, logs).astype(dtype)
    )


def score(job: Job, X: Any, y: Any = None) -> Any:
    likelihoods = score_samples(job.on_device, X)
    mean = likelihoods.dtype.type(columns.mean(job.device, likelihoods.reshape(-1, 1))[0])
    return float(mean) if sklearn_private.MIXTURE_SCORES_IN_PYTHON_FLOATS else mean


def aic(job: Job, X: Any) -> Any:
    return 2 * sklearn_private.mixture_parameter_count(job.model) - 2 * score(job, X) * X.shape[0]


def bic(job: Job, X: Any) -> Any:
    log = math.log if sklearn_private.MIXTURE_SCORES_IN_PYTHON_FLOATS else np.log
    deviance = -2 * score(job, X) * X.shape[0]
    return deviance + sklearn_private.mixture_parameter_count(job.model) * log(X.shape[0])


def sample(job: Job, n_samples: int = 1) -> tuple[Any, HostArray]:
    model, generator, width = job.model, job.generator(), job.model.means_.shape[1]
    if n_samples < 1:
        raise RefusedInput
    counts = generator.multinomial(n_samples, model.weights_)
    X = draws.standard_normal(job.device, generator, int(counts.sum()) * width).reshape(-1, width)
    for component, end in enumerate(counts.cumsum().tolist()):
        own = X[end - int(counts[component]) : end]
        covariance = (
            model.covariances_ if model.covariance_type == "tied" else model.covariances_[component]
        )
        if covariance.ndim == 2:  # the root that NumPy's multivariate_normal takes
            _, values, directions = np.linalg.svd(covariance.astype(np.float64))
            own[...] = own @ job.put(np.sqrt(values)[:, None] * directions)
        else:
            own *= job.put(np.sqrt(covariance))
        own += job.put(model.means_[component])
    return job.output(X), np.repeat(np.arange(len(counts)), counts)


def _map_rows(job: Job, X: Any, finish: Callable[[DeviceArray, Any], DeviceArray]) -> Any:
    features = job.validate(X, reset=False, dtype="numeric")
    dtype = result_dtype(job.model, features.array.dtype)
    return job.map_rows(features, lambda X: finish(weighted_log_densities(job, X), dtype))


_PARAMETERS = Parameters(
    *("max_iter", "n_components", "n_init", "reg_covar", "tol", "verbose"),
    *("verbose_interval", "warm_start"),
    covariance_type=("diag", "full", "spherical", "tied"),
    init_params=("k-means++", "kmeans", "random", "random_from_data"),
    means_init=ARRAY_OR_NONE,
    precisions_init=ARRAY_OR_NONE,
    random_state=SEED,
    weights_init=ARRAY_OR_NONE,
)
SUPPORTED = (
    Support(
        "GaussianMixture",
        {
            "aic": aic,
            "bic": bic,
            "fit": fit,
            "fit_predict": fit_predict,
            "predict": predict,
            "predict_proba": predict_proba,
            "sample": sample,
            "score": score,
            "score_samples": score_samples,
        },
        delegates={
            "fit": ("fit_predict",),
            **dict.fromkeys(("aic", "bic"), ("score", "score_samples")),
        },
        agreement=Agreement(
            judged=(
                *("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"),
                *("converged_", "n_iter_", "lower_bound_", "lower_bounds_"),
            ),
            resized=("lower_bounds_",),
            ignored=sklearn_private.MIXTURE_CLOCKS,
            judge_fit=clusterings.mixture,
            judge_output=outputs.mixture,
        ),
        parameters=_PARAMETERS,
    ),
)
