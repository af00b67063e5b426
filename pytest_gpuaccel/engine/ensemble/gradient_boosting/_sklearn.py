"""Gradient boosting's use of scikit-learn's private names, and what differs between releases."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from sklearn.base import is_classifier
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    _gb,
    _gradient_boosting,
)
from sklearn.tree import DecisionTreeRegressor

from pytest_gpuaccel.compat.sklearn_private import RELEASE
from pytest_gpuaccel.compat.swapping import swapped
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import UserInput
from pytest_gpuaccel.engine.ownership import own_vars
from pytest_gpuaccel.engine.tree import Float32Matrix, fit_root

Booster: TypeAlias = GradientBoostingClassifier | GradientBoostingRegressor

# Later releases ignore the parameter.
READS_CRITERION = RELEASE < (1, 9)
# Whether a classifier's Newton steps come from sums over all nodes at once. A split node's value is
# then zero, where it was the mean gradient.
SUMS_ALL_NODES = RELEASE >= (1, 10)
# The generator and the Huber loss depend on where the fit stopped, and on its trees.
STATE_OF_LAST_STAGE = ("_rng", "_loss")
# Two float32 columns of this base hold any row's number exactly.
_BASE = 1 << 16
_TREE_PARAMETERS = (
    *("ccp_alpha", "max_depth", "max_features", "max_leaf_nodes", "min_impurity_decrease"),
    *("min_samples_leaf", "min_samples_split", "min_weight_fraction_leaf"),
)


class FitSetup(NamedTuple):
    """What scikit-learn's fit has worked out by the time that it starts on the stages."""

    # For all the rows: values or class indices, and weights.
    targets: HostArray
    weights: HostArray
    # The rows that early stopping does not hold out, in the order in which subsamples draw them.
    training_rows: HostArray
    generator: np.random.RandomState
    # Above zero in a warm start.
    first_stage: int


class Reporter(Protocol):
    """Prints the lines of `verbose`."""

    def update(self, stage: int, model: Booster, /) -> None: ...


def fit_around(
    model: Booster,
    shape: tuple[int, ...],
    y: UserInput,
    sample_weight: UserInput,
    fit_stages: Callable[[FitSetup], int],
) -> None:
    """Run scikit-learn's fit with our own `fit_stages`, which returns how many the model has.

    Its `X` holds only the rows' numbers, which show how it splits them for early stopping.
    """
    n_rows, n_features = shape

    def rows_of(numbers: HostArray) -> HostArray:
        return numbers[:, 0].astype(np.int64) * _BASE + numbers[:, 1].astype(np.int64)

    def stages(*arguments: Any) -> int:
        X, y, _, weights, generator, X_val, y_val, weights_val, first_stage, _ = arguments
        vars(model)["n_features_in_"] = n_features
        model._set_max_features()
        if not first_stage and hasattr(model.init_, "n_features_in_"):
            model.init_.n_features_in_ = n_features
        training_rows, both = rows_of(X), np.empty((2, n_rows))
        both[:, training_rows] = y, weights
        if X_val is not None:
            both[:, rows_of(X_val)] = y_val, weights_val
        return fit_stages(FitSetup(both[0], both[1], training_rows, generator, first_stage))

    numbers = np.column_stack(np.divmod(np.arange(n_rows), _BASE)).astype(np.float32)
    with swapped(model, {"_fit_stages": stages}, {"_raw_predict": lambda _: None}):
        model.fit(numbers, y, sample_weight)


def n_features_of(model: Booster) -> int:
    """Return how many features the model was fitted on."""
    return int(own_vars(model)["n_features_in_"])


def earlier_generator(model: Booster) -> np.random.RandomState | None:
    """Return the generator from which a warm start goes on drawing."""
    return getattr(model, "_rng", None)


def loss_class(model: Booster) -> type:
    """Return the class of the fitted loss, which a later change of `loss` leaves as it is."""
    return type(getattr(model, "_loss", None))


def huber_delta(model: Booster) -> float:
    """Return where the model's Huber loss turns from quadratic to linear."""
    return float(model._loss.closs.delta)


def set_huber_delta(model: Booster, delta: float) -> None:
    """Leave the last stage's delta in the model's loss, as scikit-learn does."""
    model._loss.closs.delta = delta


def baseline(model: Booster) -> HostArray:
    """Return each output's raw prediction before any tree. `init_` must predict a constant."""
    if isinstance(model.init_, str):
        return np.zeros(model.n_trees_per_iteration_)
    row = np.zeros((1, n_features_of(model)), np.float32)
    return _gb._init_raw_predictions(row, model.init_, model._loss, is_classifier(model))[0]


def draw_bag(n_rows: int, n_in_bag: int, generator: np.random.RandomState) -> HostArray:
    """Return the mask of a stage's subsample. Each row's draw depends on all those before it."""
    return _gradient_boosting._random_sample_mask(n_rows, n_in_bag, generator)


def start_reporting(model: Booster, first_stage: int) -> Reporter:
    """Print the header of `verbose`."""
    reporter = _gb.VerboseReporter(model.verbose)
    reporter.init(model, first_stage)
    return reporter


def root_tree(model: Booster, generator: np.random.RandomState) -> DecisionTreeRegressor:
    """Return a tree with the attributes of one of the model's, and only a root."""
    tree = DecisionTreeRegressor(
        criterion=model.criterion if READS_CRITERION else "squared_error",
        random_state=generator,
        **{name: getattr(model, name) for name in _TREE_PARAMETERS},
    )
    fit_root(tree, (2, n_features_of(model)), np.zeros(2), None)
    return tree


class Stage(NamedTuple):
    """The variables of scikit-learn's loop over the stages, which it shows to a `monitor`."""

    X: Float32Matrix
    y: HostArray
    sample_weight: HostArray
    sample_mask: HostArray
    # The loop goes on with what is written into these.
    raw_predictions: HostArray
    # What the reported losses are multiplied by.
    factor: int
    begin_at_stage: int

    @classmethod
    def of(cls, variables: dict[str, Any]) -> Stage:
        return cls(*(variables[name] for name in cls._fields))


def initial_predictions(model: Booster, X: Float32Matrix) -> HostArray:
    """Return scikit-learn's raw predictions before any tree."""
    return model._raw_predict_init(X)


def mean_loss(model: Booster, y: HostArray, raw: HostArray, weights: HostArray) -> float:
    """Return scikit-learn's loss for raw[row][output]."""
    return float(model._loss(y, raw, weights))


def negative_gradients(model: Booster, y: HostArray, raw: HostArray) -> HostArray:
    """Return scikit-learn's, in the shape of raw[row][output]."""
    return -model._loss.gradient(y, raw).reshape(raw.shape)


def update_leaves(
    model: Booster, tree: DecisionTreeRegressor, stage: Stage, gradients: HostArray, output: int
) -> None:
    """Have scikit-learn put its steps into a tree that holds mean gradients."""
    y = (stage.y == output) * 1.0 if gradients.shape[1] > 1 else stage.y
    _gb._update_terminal_regions(
        *(model._loss, tree.tree_, stage.X, y, gradients[:, output], stage.raw_predictions.copy()),
        *(stage.sample_weight, stage.sample_mask),
        k=output,
    )
