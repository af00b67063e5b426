"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from types import MethodType
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import validation

from pytest_gpuaccel.compat.sklearn_private import RELEASE, Array, check_sample_weight
from pytest_gpuaccel.compat.swapping import replaced, swapped

# Its bins then follow the sample weights, are cut at averaged percentiles, and are never repeated.
BOOSTER_BINS_BY_WEIGHT = RELEASE >= (1, 9)
BOOSTER_STOPS_ON_VALIDATION_ROWS = RELEASE >= (1, 10)
# It draws `max_features` with `Generator.choice`, where it shuffled a mask.
BOOSTER_DRAWS_BY_CHOICE = RELEASE >= (1, 10)
# Of equal splits that send missing values left it keeps the lowest bin, where it kept the highest.
BOOSTER_SCANS_UPWARDS = RELEASE >= (1, 10)


class BoostingStart(NamedTuple):
    seed: Any
    # For each feature, categorical ones first: -1, 0 or 1.
    directions: Array
    # The sets of features that may share a branch, or None.
    interactions: list[set[int]] | None
    # That of `max_features`. Drawing from it leaves an earlier fit's alone.
    generator: np.random.Generator
    has_unit_hessians: bool
    is_warm: bool


class Boosted(NamedTuple):
    """A fitted booster."""

    # predictors[iteration][output]
    predictors: list[list[Any]]
    baseline: Array
    bin_mapper: Any
    features: int


def forget_categories(booster: Any) -> None:
    booster.is_categorical_ = booster._preprocessor = booster._is_categorical_remapped = None


def encodes_categories(booster: Any) -> bool:
    return booster._preprocessor is not None


def encode_categories(booster: Any, X: Any, *, reset: bool) -> tuple[Array, list[Any] | None]:
    """Floats, with the categories' numbers first; and with `reset`, each column's numbers."""
    encoded = booster._preprocess_X(X, reset=reset)
    return encoded if reset else (encoded, None)


def check_booster_targets(booster: Any, y: Any) -> Array:
    return validation._check_y(y, estimator=booster)


def encode_booster_targets(booster: Any, y: Array, *, reset: bool) -> Array:
    return booster._encode_y(y) if reset else booster._encode_y_val(y)


def note_sample_weights(booster: Any) -> None:
    booster._fitted_with_sw = True


def with_class_weights(booster: Any, weights: Array | None, targets: Array) -> Array | None:
    return booster._finalize_sample_weight(weights, targets)


def start_boosting(
    booster: Any, features: int, weights: Array | None, generator: np.random.RandomState
) -> BoostingStart:
    """Make the stock fit's draws and its checks of the parameters, and set what it sets by them."""
    is_warm = bool(booster.warm_start and booster._is_fitted())
    if is_warm:
        own = np.random.default_rng(0)
        own.bit_generator.state = booster._feature_subsample_rng.bit_generator.state
    else:
        most = np.iinfo(np.uint32).max
        booster._random_seed, seed = (generator.randint(most, dtype="u8") for _ in range(2))
        own = np.random.default_rng(seed)
    booster._feature_subsample_rng = own
    booster._validate_parameters()
    directions = validation._check_monotonic_cst(booster, booster.monotonic_cst)
    if booster.is_categorical_ is not None:
        directions = directions[np.argsort(~booster.is_categorical_, kind="stable")]
    booster._n_features = features
    booster._loss = loss = booster._get_loss(sample_weight=weights)
    interactions = booster._check_interaction_cst(features)
    return BoostingStart(
        booster._random_seed, directions, interactions, own, loss.constant_hessian, is_warm
    )


def set_validation_use(booster: Any, *, is_used: bool) -> None:
    booster._use_validation_data = is_used


def split_sizes(rows: int, held_out: float) -> tuple[int, int]:
    from sklearn.model_selection._split import _validate_shuffle_split

    return _validate_shuffle_split(rows, held_out, None)


def share_out(sizes: Array, total: int, generator: np.random.RandomState) -> Array:
    """How many of each class a stratified sample takes."""
    from sklearn.utils.extmath import _approximate_mode

    return _approximate_mode(sizes, total, generator)


def new_bin_mapper(booster: Any, categories: list[Any] | None) -> Any:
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


def edges_between(distinct: Array, max_bins: int) -> Array:
    """For a column that has a bin for each of its values."""
    from sklearn.ensemble._hist_gradient_boosting.binning import _find_binning_thresholds

    return _find_binning_thresholds(distinct, max_bins)


def edges_at(percentiles: Array) -> Array:
    from sklearn.ensemble._hist_gradient_boosting.common import ALMOST_INF

    if BOOSTER_BINS_BY_WEIGHT and len(distinct := np.unique(percentiles)) < len(percentiles):
        percentiles = distinct
    return np.minimum(percentiles, ALMOST_INF)


def begin_predictors(booster: Any, targets: Array, weights: Array | None) -> None:
    """With no trees, and the best constant."""
    booster._baseline_prediction = booster._loss.fit_intercept_only(targets, weights).reshape(1, -1)
    booster._predictors, booster._scorer = [], None


def continue_predictors(booster: Any) -> list[list[Any]]:
    """The list to add to, which is no longer that of an earlier fit."""
    booster._predictors = list(booster._predictors)
    return booster._predictors


def predictor_record() -> np.dtype[Any]:
    from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE

    return PREDICTOR_RECORD_DTYPE


def new_predictor(records: Array, left_bins: Array, left_categories: Array) -> Any:
    from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

    return TreePredictor(records, left_bins, left_categories)


def boosted(booster: Any) -> Boosted:
    return Boosted(
        booster._predictors, booster._baseline_prediction, booster._bin_mapper, booster._n_features
    )


def booster_loss(booster: Any) -> Any:
    """The object that a fit made of `loss`, or None."""
    return getattr(booster, "_loss", None)


class BoostingRows(NamedTuple):
    """The rows that a booster's trees were grown on."""

    bins: Array
    targets: Array
    weights: Array


def boosting_rows(
    booster: Any, X: Any, y: Any, sample_weight: Any, *, has_validation_rows: bool
) -> BoostingRows:
    """Of a booster that scikit-learn has fitted on these arguments."""
    from sklearn.model_selection import train_test_split

    y, has_classes = np.ravel(y), hasattr(booster, "classes_")
    y = (np.searchsorted(booster.classes_, y) if has_classes else y).astype(np.float64)
    weights = booster._finalize_sample_weight(
        check_sample_weight(sample_weight, len(y), y.dtype), y
    )
    rows = np.arange(len(y))
    if booster.do_early_stopping_ and booster._use_validation_data and not has_validation_rows:
        rows, _ = train_test_split(
            rows,
            test_size=booster.validation_fraction,
            stratify=y if has_classes else None,
            random_state=booster._random_seed,
        )
    bins = booster._bin_mapper.transform(booster._preprocess_X(X, reset=False)[rows])
    return BoostingRows(bins, y[rows], weights[rows])


def is_in_fit(booster: Any) -> bool:
    """After a stock fit that raised, too. Its methods then expect bins."""
    return getattr(booster, "_in_fit", False)


def end_boosting(booster: Any) -> None:
    vars(booster).pop("_in_fit", None)


def should_stop_boosting(booster: Any, scores: Sequence[float]) -> bool:
    return booster._should_stop(scores)


def print_iteration(booster: Any, began: float) -> None:
    booster._print_iteration_stats(began)


def set_booster_scorer(booster: Any, scorer: Any) -> None:
    booster._scorer = scorer


def scored_rows(booster: Any, targets: Array) -> Array:
    """Which of the training rows a scorer sees."""
    rows = np.arange(len(targets))
    return booster._get_small_trainset(rows, targets, None, booster._random_seed)[0]


def score_booster(
    booster: Any,
    bins: Array,
    y: Array,
    weights: Array | None,
    scores: Array,
    methods: Sequence[str],
) -> float:
    """Call its scorer, for which `scores` are the raw predictions for `bins`."""

    def raw_predict(X: Any, n_threads: Any = None) -> Array:
        return scores.copy() if X is bins else type(booster)._raw_predict(booster, X, n_threads)

    # Unwrapped, since they are part of the fit, and no calls of their own.
    plain = {m: MethodType(inspect.unwrap(getattr(type(booster), m)), booster) for m in methods}
    # A scorer need not predict at all.
    with (
        replaced(booster, **plain, _in_fit=True),
        swapped(booster, {}, {"_raw_predict": raw_predict}),
    ):
        score = booster._score_with_raw_predictions(bins, y, weights)
    if isinstance(booster.scoring, str):  # as the stock fit leaves it, having patched it too
        booster._raw_predict = MethodType(type(booster)._raw_predict, booster)
    return score
