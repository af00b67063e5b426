"""The multi-layer perceptrons' use of scikit-learn's private names."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from scipy.optimize import OptimizeResult
from sklearn.neural_network import MLPClassifier, MLPRegressor, _base, _stochastic_optimizers
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.validation import _check_sample_weight

from pytest_gpuaccel.compat.sklearn_private import RELEASE
from pytest_gpuaccel.compat.swapping import swapped, with_globals
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import UserInput
from pytest_gpuaccel.engine.neural_network.network import Weights
from pytest_gpuaccel.engine.ownership import own_vars
from pytest_gpuaccel.engine.primitives.lbfgs import Options

Perceptron: TypeAlias = MLPClassifier | MLPRegressor
Adam: TypeAlias = _stochastic_optimizers.AdamOptimizer
HostOptimizer: TypeAlias = Adam | _stochastic_optimizers.SGDOptimizer

TAKES_WEIGHTS = RELEASE >= (1, 7)
# What depends on the course of the training.
PROGRESS = ("_best_coefs", "_best_intercepts", "_no_improvement_count", "_optimizer")


def with_stochastic_solver(
    model: Perceptron, solve: Callable[[HostArray], None]
) -> AbstractContextManager[None]:
    """Have a fit call `solve` with its targets, once it has drawn the initial weights."""
    return swapped(model, {"_fit_stochastic": lambda X, y, *_: solve(y)})


def with_lbfgs(
    model: Perceptron, minimize: Callable[[HostArray, HostArray, Options], OptimizeResult]
) -> AbstractContextManager[None]:
    """Have a fit call `minimize` in place of SciPy's, with its start, targets and options."""

    def as_scipys(
        _: object, start: HostArray, *, options: dict[str, Any], args: tuple[Any, ...], **__: object
    ) -> OptimizeResult:
        options.pop("iprint", None)
        return minimize(start, args[1], Options(**options))

    def solve(*args: object) -> None:
        model.coefs_, model.intercepts_ = [*model.coefs_], [*model.intercepts_]  # it writes in them
        scipy = SimpleNamespace(optimize=SimpleNamespace(minimize=as_scipys))
        with_globals(type(model)._fit_lbfgs, {"scipy": scipy})(model, *args)

    return swapped(model, {"_fit_lbfgs": solve})


def check_weights(sample_weight: UserInput, X: HostArray) -> HostArray | None:
    """Validate the weights, whose dtype is not always that of `X`."""
    return None if sample_weight is None else _check_sample_weight(sample_weight, X)


def generator(model: Perceptron) -> np.random.RandomState:
    """Return the one that this fit draws from."""
    return model._random_state


def binarizer(model: Perceptron) -> LabelBinarizer:
    """Return what turns a classifier's outputs into labels."""
    return own_vars(model)["_label_binarizer"]


def start_optimizer(model: Perceptron, *, is_incremental: bool) -> HostOptimizer:
    """Give the model a new one, or a copy of its own. Its arrays may only be replaced."""
    parameters, rate = model.coefs_ + model.intercepts_, model.learning_rate_init
    if is_incremental and hasattr(model, "_optimizer"):
        model._optimizer = copy.copy(model._optimizer)
    elif model.solver == "adam":
        model._optimizer = Adam(parameters, rate, model.beta_1, model.beta_2, model.epsilon)
    else:
        momentum = model.momentum, model.nesterovs_momentum
        model._optimizer = _stochastic_optimizers.SGDOptimizer(
            parameters, rate, model.learning_rate, *momentum, model.power_t
        )
    return model._optimizer


def count_epoch(model: Perceptron, *, has_stalled: bool) -> int:
    """Return how many epochs in a row have brought no improvement."""
    model._no_improvement_count = model._no_improvement_count + 1 if has_stalled else 0
    return model._no_improvement_count


def best_weights(model: Perceptron) -> Weights:
    """Return those of the best validation score so far."""
    return Weights(model._best_coefs, model._best_intercepts)


def holds_best_weights(model: Perceptron) -> bool:
    """Tell whether its weights are those very arrays, as after early stopping."""
    return getattr(model, "_best_coefs", None) is model.coefs_


def set_best_weights(model: Perceptron, weights: Weights) -> None:
    """Keep them for a warm start."""
    model._best_coefs, model._best_intercepts = weights


def progress(model: Perceptron) -> dict[str, Any]:
    """Return, by name, what a further fit goes on from, beside the weights."""
    optimizer = getattr(getattr(model, "_optimizer", None), "__dict__", {})
    found = {name: getattr(model, name, None) for name in PROGRESS if name != "_optimizer"}
    return found | {f"_optimizer.{name}": value for name, value in optimizer.items()}


def loss_type(model: Perceptron, y: HostArray, dtype: np.dtype[Any], weights: Any) -> type:
    """Return the type that NumPy's promotions give scikit-learn's `loss_`."""
    name = "binary_log_loss" if model.out_activation_ == "logistic" else model.loss
    weighted = () if weights is None else (np.ones(1, weights.dtype),)
    loss = _base.LOSS_FUNCTIONS[name](np.ones_like(y[:1]), np.ones(y[:1].shape, dtype), *weighted)
    penalty = 0.5 * model.alpha * (0 + dtype.type(0))
    if model.solver == "lbfgs":
        return type(loss + penalty)
    return type(0.0 + (loss + penalty) * (1 if model.batch_size == "auto" else np.int64(1)))
