"""GaussianMixture."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.mixture import _sklearn, verification
from pytest_gpuaccel.engine.mixture.em_steps import (
    ExpectationMaximization,
    result_dtype,
    weighted_log_densities,
)
from pytest_gpuaccel.engine.parameters import ARRAY_OR_NONE, SEED, Parameters
from pytest_gpuaccel.engine.primitives import columns, mersenne_twister, softmax
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.verification.comparison import Verifier

if TYPE_CHECKING:
    from sklearn.mixture import GaussianMixture


def fit(job: Job[GaussianMixture], X: UserInput, y: UserInput = None) -> None:
    fit_predict(job.on_device, X)


def fit_predict(job: Job[GaussianMixture], X: UserInput, y: UserInput = None) -> Output:
    model, generator = job.model, job.generator()
    rows = job.load_dense(job.validate(X, reset=True))
    # As many rows as scikit-learn's checks ask for.
    placeholder = np.zeros((min(len(rows), max(model.n_components, 2)), rows.shape[1]), rows.dtype)
    em = ExpectationMaximization(job, rows, generator)
    with job.features_kept():
        _sklearn.fit_mixture(model, placeholder, generator, em.initialize, em.e_step, em.m_step)
    return job.output(em.responsibilities.argmax(axis=0))


def predict(job: Job[GaussianMixture], X: UserInput) -> Output:
    return _map_rows(job, X, lambda logs, _: logs.argmax(axis=0))


def predict_proba(job: Job[GaussianMixture], X: UserInput) -> Output:
    def responsibilities(logs: DeviceArray, dtype: DTypeLike) -> DeviceArray:
        softmax.log_softmax(job.device, logs)
        return job.device.xp.exp(logs).T.astype(dtype, order="C")

    return _map_rows(job, X, responsibilities)


def score_samples(job: Job[GaussianMixture], X: UserInput) -> Output:
    return _map_rows(
        job, X, lambda logs, dtype: softmax.log_softmax(job.device, logs).astype(dtype)
    )


def score(job: Job[GaussianMixture], X: UserInput, y: UserInput = None) -> float:
    likelihoods = job.read_back(score_samples(job.on_device, X).reshape(-1, 1))
    mean = likelihoods.dtype.type(columns.mean(job.device, likelihoods)[0])
    return float(mean) if _sklearn.MIXTURE_SCORES_IN_PYTHON_FLOATS else mean


def aic(job: Job[GaussianMixture], X: HostArray) -> float:
    return 2 * _sklearn.mixture_parameter_count(job.model) - 2 * score(job, X) * X.shape[0]


def bic(job: Job[GaussianMixture], X: HostArray) -> float:
    log = math.log if _sklearn.MIXTURE_SCORES_IN_PYTHON_FLOATS else np.log
    deviance = -2 * score(job, X) * X.shape[0]
    return deviance + _sklearn.mixture_parameter_count(job.model) * log(X.shape[0])


def sample(job: Job[GaussianMixture], n_samples: int = 1) -> tuple[Output, HostArray]:
    model, generator, n_features = job.model, job.generator(), job.model.means_.shape[1]
    if n_samples < 1:
        raise RefusedInput
    counts = generator.multinomial(n_samples, model.weights_)
    normals = mersenne_twister.standard_normal(
        job.device, generator, int(counts.sum()) * n_features
    )
    X = normals.reshape(-1, n_features)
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


def _map_rows(
    job: Job[GaussianMixture], X: UserInput, finish: Callable[[DeviceArray, DTypeLike], DeviceArray]
) -> Output:
    features = job.validate(X, reset=False, dtype="numeric")
    dtype = result_dtype(job.model, features.array.dtype)
    return job.map_dense_rows(features, lambda X: finish(weighted_log_densities(job, X), dtype))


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
SPECS = (
    EstimatorSpec(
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
        verifier=Verifier(
            judged=(
                *("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"),
                *("converged_", "n_iter_", "lower_bound_", "lower_bounds_"),
            ),
            resized=("lower_bounds_",),
            in_input_precision=("weights_", "means_", "precisions_cholesky_"),
            ignored=_sklearn.MIXTURE_CLOCKS,
            judge_fit=verification.judge_fit,
            judge_output=verification.judge_output,
        ),
        parameters=_PARAMETERS,
    ),
)
