"""The fits of MLPClassifier and MLPRegressor.

scikit-learn's own method checks the labels and draws the initial weights, on rows of zeros. Its
solver, or the objective of its L-BFGS, is replaced by ours.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import sklearn
from sklearn.neural_network import MLPClassifier, MLPRegressor

from pytest_gpuaccel.engine.job import Job, UserInput
from pytest_gpuaccel.engine.neural_network import _sklearn, lbfgs, prediction, stochastic
from pytest_gpuaccel.engine.neural_network._sklearn import Perceptron
from pytest_gpuaccel.engine.neural_network.dataset import Dataset
from pytest_gpuaccel.engine.neural_network.network import MAX_LAYERS
from pytest_gpuaccel.engine.neural_network.verification import VERIFIER
from pytest_gpuaccel.engine.parameters import ARRAY, NUMBER, SEED, Parameters
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule


def fit(job: Job[Perceptron], X: UserInput, y: UserInput, sample_weight: UserInput = None) -> None:
    is_first = not (job.model.warm_start and hasattr(job.model, "coefs_"))
    data = Dataset.load(job, X, y, sample_weight, reset=is_first)
    _train(data, job.model.fit, is_incremental=False)


def _partial_fit_labels(
    job: Job[MLPClassifier],
    X: UserInput,
    y: UserInput,
    sample_weight: UserInput = None,
    classes: UserInput = None,
) -> None:
    data = Dataset.load(job, X, y, sample_weight, reset=not hasattr(job.model, "coefs_"))
    _train(data, partial(job.model.partial_fit, classes=classes), is_incremental=True)


def _partial_fit_unweighted_labels(
    job: Job[MLPClassifier], X: UserInput, y: UserInput, classes: UserInput = None
) -> None:
    _partial_fit_labels(job, X, y, None, classes)


def _partial_fit_values(
    job: Job[MLPRegressor], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> None:
    data = Dataset.load(job, X, y, sample_weight, reset=not hasattr(job.model, "coefs_"))
    _train(data, job.model.partial_fit, is_incremental=True)


def _train(data: Dataset, method: Callable[..., object], *, is_incremental: bool) -> None:
    job, model = data.job, data.job.model
    job.guard_draws()
    if model.solver == "lbfgs":
        ours = _sklearn.with_lbfgs(model, partial(lbfgs.minimize, data))
    else:
        solve = partial(stochastic.solve, data, is_incremental=is_incremental)
        ours = _sklearn.with_stochastic_solver(model, solve)
    with job.features_kept(), sklearn.config_context(assume_finite=True), ours:
        method(data.placeholder, data.y)


_PARAMETERS = Parameters(
    *("alpha", "beta_1", "beta_2", "early_stopping", "epsilon", "learning_rate_init", "max_fun"),
    *("max_iter", "momentum", "n_iter_no_change", "nesterovs_momentum", "power_t", "shuffle"),
    *("tol", "validation_fraction", "verbose", "warm_start"),
    activation=("identity", "logistic", "relu", "tanh"),
    batch_size=(NUMBER, "auto"),
    hidden_layer_sizes=(NUMBER, ARRAY),
    learning_rate=("adaptive", "constant", "invscaling"),
    random_state=SEED,
    solver=("adam", "lbfgs", "sgd"),
)
_RULES = (
    FallbackRule(
        "hidden_layer_sizes",
        lambda sizes: hasattr(sizes, "__len__") and np.ndim(sizes) and len(sizes) >= MAX_LAYERS,
        f"{MAX_LAYERS} layers or more",
        f"use fewer than {MAX_LAYERS} hidden layers",
    ),
)
_partial_fit = _partial_fit_labels if _sklearn.TAKES_WEIGHTS else _partial_fit_unweighted_labels
SPECS = (
    EstimatorSpec(
        "MLPClassifier",
        {"fit": fit, "partial_fit": _partial_fit, **prediction.CLASSIFIER_METHODS},
        parameters=_PARAMETERS,
        rules=_RULES,
        verifier=VERIFIER,
    ),
    EstimatorSpec(
        "MLPRegressor",
        {"fit": fit, "partial_fit": _partial_fit_values, **prediction.REGRESSOR_METHODS},
        parameters=_PARAMETERS.plus(loss=("poisson", "squared_error")),
        rules=_RULES,
        verifier=VERIFIER,
    ),
)
