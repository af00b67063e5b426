"""The booster's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

import functools
import gc
import inspect
from collections.abc import Callable, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from sklearn.utils import validation

from pytest_gpuaccel.compat.sklearn_private import RELEASE, check_sample_weight
from pytest_gpuaccel.compat.swapping import replaced, swapped
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine import ownership, snapshots
from pytest_gpuaccel.engine.job import UserInput

if TYPE_CHECKING:
    from sklearn._loss.loss import BaseLoss
    from sklearn.ensemble._hist_gradient_boosting import gradient_boosting, predictor

# Strings, so that a release that has moved them fails only in the call that needs them.
Booster: TypeAlias = "gradient_boosting.BaseHistGradientBoosting"
TreePredictor: TypeAlias = "predictor.TreePredictor"
Loss: TypeAlias = "BaseLoss"
# For each column, its encoded categories or None; or None if no column is categorical.
Categories: TypeAlias = list[HostArray | None] | None

# The fitted attribute that holds the trees.
PREDICTORS_ATTRIBUTE = "_predictors"

# Its bins then follow the sample weights, are cut at averaged percentiles, and are never repeated.
BINS_BY_WEIGHT = RELEASE >= (1, 9)
STOPS_ON_VALIDATION_ROWS = RELEASE >= (1, 10)
# It draws `max_features` with `Generator.choice`, where it shuffled a mask.
DRAWS_BY_CHOICE = RELEASE >= (1, 10)
# Of equal splits that send missing values left it keeps the lowest bin, where it kept the highest.
SCANS_UPWARDS = RELEASE >= (1, 10)


class BinMapper(Protocol):
    """The part of scikit-learn's `_BinMapper` that this family uses."""

    n_bins: int
    subsample: int
    known_categories: Categories
    random_state: int
    bin_thresholds_: list[HostArray]
    is_categorical_: HostArray
    missing_values_bin_idx_: int
    n_bins_non_missing_: HostArray

    def make_known_categories_bitsets(self) -> tuple[HostArray, HostArray]: ...


class FitSetup(NamedTuple):
    """What scikit-learn's fit works out from the parameters before it bins the data."""

    seed: int
    # For each feature, categorical ones first: -1, 0 or 1.
    monotonic_cst: HostArray
    # The sets of features that may share a branch, or None.
    interactions: list[set[int]] | None
    # The generator of `max_features`. Drawing from it leaves an earlier fit's alone.
    generator: np.random.Generator
    has_unit_hessians: bool
    is_warm: bool


class FittedState(NamedTuple):
    """The private attributes of a fitted booster."""

    # predictors[iteration][output]
    predictors: list[list[TreePredictor]]
    baseline: HostArray
    bin_mapper: BinMapper
    n_features: int
    n_outputs: int


def forget_categories(booster: Booster) -> None:
    """Mark the booster as having no categorical feature."""
    booster.is_categorical_ = booster._preprocessor = booster._is_categorical_remapped = None


def encodes_categories(booster: Booster) -> bool:
    """Tell whether the booster was fitted with categorical features."""
    return booster._preprocessor is not None


def encode_categories(
    booster: Booster, X: UserInput, *, reset: bool
) -> tuple[HostArray, Categories]:
    """Return floats with the encoded categorical columns first, and with `reset` the categories."""
    encoded = booster._preprocess_X(X, reset=reset)
    return encoded if reset else (encoded, None)


def check_targets(booster: Booster, y: UserInput) -> HostArray:
    """Validate `y` as scikit-learn's fit does."""
    return validation._check_y(y, estimator=booster)


def encode_targets(booster: Booster, y: HostArray, *, reset: bool) -> HostArray:
    """Return values or class indices as floats. With `reset`, it also sets `classes_`."""
    return booster._encode_y(y) if reset else booster._encode_y_val(y)


def note_sample_weights(booster: Booster) -> None:
    """Record that the fit had sample weights."""
    booster._fitted_with_sw = True


def with_class_weights(
    booster: Booster, weights: HostArray | None, targets: HostArray
) -> HostArray | None:
    """Return the sample weights multiplied by those of `class_weight`."""
    return booster._finalize_sample_weight(weights, targets)


def start_fit(
    booster: Booster, n_features: int, weights: HostArray | None, generator: np.random.RandomState
) -> FitSetup:
    """Make scikit-learn's draws and checks of the parameters, and set what it sets by them."""
    is_warm = bool(booster.warm_start and booster._is_fitted())
    if is_warm:
        feature_rng = np.random.default_rng(0)
        feature_rng.bit_generator.state = booster._feature_subsample_rng.bit_generator.state
    else:
        max_seed = np.iinfo(np.uint32).max
        booster._random_seed, seed = (generator.randint(max_seed, dtype="u8") for _ in range(2))
        feature_rng = np.random.default_rng(seed)
    booster._feature_subsample_rng = feature_rng
    booster._validate_parameters()
    monotonic_cst = validation._check_monotonic_cst(booster, booster.monotonic_cst)
    if booster.is_categorical_ is not None:
        monotonic_cst = monotonic_cst[np.argsort(~booster.is_categorical_, kind="stable")]
    booster._n_features = n_features
    booster._loss = loss = booster._get_loss(sample_weight=weights)
    interactions = booster._check_interaction_cst(n_features)
    return FitSetup(
        booster._random_seed,
        monotonic_cst,
        interactions,
        feature_rng,
        loss.constant_hessian,
        is_warm,
    )


def set_validation_use(booster: Booster, *, is_used: bool) -> None:
    """Record whether early stopping has validation rows."""
    booster._use_validation_data = is_used


def split_sizes(n_rows: int, test_size: float) -> tuple[int, int]:
    """Return the numbers of training and test rows that `train_test_split` would make."""
    from sklearn.model_selection._split import _validate_shuffle_split

    return _validate_shuffle_split(n_rows, test_size, None)


def stratified_counts(sizes: HostArray, total: int, generator: np.random.RandomState) -> HostArray:
    """Return how many rows of each class a stratified sample takes."""
    from sklearn.utils.extmath import _approximate_mode

    return _approximate_mode(sizes, total, generator)


def new_bin_mapper(booster: Booster, categories: Categories) -> BinMapper:
    """Give the booster an unfitted bin mapper, and return it."""
    from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper
    from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

    booster._bin_mapper = _BinMapper(
        n_bins=booster.max_bins + 1,
        is_categorical=booster._is_categorical_remapped,
        known_categories=categories,
        random_state=booster._random_seed,
        **{"max_n_threads" if RELEASE >= (1, 10) else "n_threads": _openmp_effective_n_threads()},
    )
    return booster._bin_mapper


def midpoint_thresholds(distinct: HostArray, max_bins: int) -> HostArray:
    """Return the bin thresholds of a column that has a bin for each of its values."""
    from sklearn.ensemble._hist_gradient_boosting.binning import _find_binning_thresholds

    return _find_binning_thresholds(distinct, max_bins)


def percentile_thresholds(percentiles: HostArray) -> HostArray:
    """Return the bin thresholds of a column that is cut at these percentiles."""
    from sklearn.ensemble._hist_gradient_boosting.common import ALMOST_INF

    if BINS_BY_WEIGHT and len(distinct := np.unique(percentiles)) < len(percentiles):
        percentiles = distinct
    return np.minimum(percentiles, ALMOST_INF)


def begin_predictors(booster: Booster, targets: HostArray, weights: HostArray | None) -> None:
    """Start a model with no trees, whose baseline is the best constant."""
    booster._baseline_prediction = booster._loss.fit_intercept_only(targets, weights).reshape(1, -1)
    booster._predictors, booster._scorer = [], None


def continue_predictors(booster: Booster) -> list[list[TreePredictor]]:
    """Return the list to add trees to, which is no longer shared with an earlier fit."""
    booster._predictors = list(booster._predictors)
    return booster._predictors


def predictor_record() -> np.dtype[Any]:
    """Return the dtype of a `TreePredictor`'s nodes."""
    from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE

    return PREDICTOR_RECORD_DTYPE


def new_predictor(
    records: HostArray, left_bins: HostArray, left_categories: HostArray
) -> TreePredictor:
    """Return a `TreePredictor` with these nodes and bitsets."""
    from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

    return TreePredictor(records, left_bins, left_categories)


def fitted_state(booster: Booster) -> FittedState:
    """Return a fitted booster's trees, and what else it needs to predict."""
    return FittedState(
        booster._predictors,
        booster._baseline_prediction,
        booster._bin_mapper,
        booster._n_features,
        int(vars(booster)["n_trees_per_iteration_"]),
    )


def small_state(booster: Booster) -> tuple[object, ...]:
    """Return all of `fitted_state` that predicting reads, but for the trees, as plain values."""
    _, baseline, bin_mapper, *sizes = fitted_state(booster)
    arrays = [np.asarray(baseline, np.float64)]
    if np.any(bin_mapper.is_categorical_):
        arrays += bin_mapper.make_known_categories_bitsets()
    return *sizes, *(each.tobytes() for each in arrays)


@functools.cache
def register_trees() -> None:
    """Say what a booster's trees hold, so that they can stay on the device."""
    from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

    snapshots.contents.register(TreePredictor, lambda t: (t.nodes, t.raw_left_cat_bitsets))
    ownership.referents.register(TreePredictor, gc.get_referents)


def fitted_loss(booster: Booster) -> Loss:
    """Return the object that a fit made of `loss`."""
    return booster._loss


def loss_class(booster: Booster) -> type[Loss] | None:
    """Return the class of `fitted_loss`, or None before a fit."""
    loss = getattr(booster, "_loss", None)
    return None if loss is None else type(loss)


class TrainingRows(NamedTuple):
    """The rows that a booster's trees were grown on."""

    bins: HostArray
    targets: HostArray
    weights: HostArray


def training_rows_of(
    booster: Booster,
    X: UserInput,
    y: UserInput,
    sample_weight: UserInput,
    *,
    has_validation_rows: bool,
) -> TrainingRows:
    """Return the training rows of a booster that scikit-learn has fitted on these arguments."""
    from sklearn.model_selection import train_test_split

    labels, classes = np.ravel(np.asarray(y)), getattr(booster, "classes_", None)
    encoded = labels if classes is None else np.searchsorted(classes, labels)
    targets = encoded.astype(np.float64)
    weights = booster._finalize_sample_weight(
        check_sample_weight(sample_weight, len(targets), targets.dtype), targets
    )
    rows = np.arange(len(targets))
    if booster.do_early_stopping_ and booster._use_validation_data and not has_validation_rows:
        rows, _ = train_test_split(
            rows,
            test_size=booster.validation_fraction,
            stratify=None if classes is None else targets,
            random_state=booster._random_seed,
        )
    bins = booster._bin_mapper.transform(booster._preprocess_X(X, reset=False)[rows])
    return TrainingRows(bins, targets[rows], weights[rows])


def is_in_fit(booster: Booster) -> bool:
    """Tell whether scikit-learn's fit is under way, or has raised. Methods then expect bins."""
    return getattr(booster, "_in_fit", False)


def end_fit(booster: Booster) -> None:
    """Clear the mark that an unfinished fit by scikit-learn has left."""
    vars(booster).pop("_in_fit", None)


def should_stop(booster: Booster, scores: Sequence[float]) -> bool:
    """Tell whether early stopping ends the fit after these scores."""
    return booster._should_stop(scores)


def print_iteration(booster: Booster, began: float) -> None:
    """Print scikit-learn's verbose line for the last iteration."""
    booster._print_iteration_stats(began)


def set_scorer(booster: Booster, scorer: Callable[..., float]) -> None:
    """Set the scorer of early stopping."""
    booster._scorer = scorer


def scored_rows(booster: Booster, targets: HostArray) -> HostArray:
    """Return the indices of the training rows that a scorer sees."""
    rows = np.arange(len(targets))
    return booster._get_small_trainset(rows, targets, None, booster._random_seed)[0]


def call_scorer(
    booster: Booster,
    bins: HostArray,
    y: HostArray,
    weights: HostArray | None,
    raw_predictions: HostArray,
    methods: Sequence[str],
) -> float:
    """Call the booster's scorer, which is given `raw_predictions` when it predicts for `bins`."""

    def raw_predict(X: UserInput, n_threads: int | None = None) -> HostArray:
        return (
            raw_predictions.copy()
            if X is bins
            else type(booster)._raw_predict(booster, X, n_threads)
        )

    # Unwrapped, since they are part of the fit, and no calls of their own.
    plain = {m: MethodType(inspect.unwrap(getattr(type(booster), m)), booster) for m in methods}
    # A scorer need not predict at all.
    with (
        replaced(booster, **plain, _in_fit=True),
        swapped(booster, {}, {"_raw_predict": raw_predict}),
    ):
        score = booster._score_with_raw_predictions(bins, y, weights)
    if isinstance(booster.scoring, str):  # as scikit-learn's fit leaves it, having patched it too
        vars(booster)["_raw_predict"] = MethodType(type(booster)._raw_predict, booster)
    return score
