"""The parameters that trees take on the GPU, and the calls that stay on the CPU."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from sklearn.tree import BaseDecisionTree

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.engine.ownership import vars_of_each
from pytest_gpuaccel.engine.parameters import (
    ARRAY,
    CLASS_WEIGHT,
    NUMBER,
    NUMBER_OR_NONE,
    SEED,
    Parameters,
)
from pytest_gpuaccel.engine.spec import FallbackRule
from pytest_gpuaccel.engine.tree import _sklearn, growth
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

# Those of a tree that a forest has too.
SHARED_PARAMETERS = Parameters(
    *("ccp_alpha", "min_impurity_decrease", "min_samples_leaf", "min_samples_split"),
    "min_weight_fraction_leaf",
    categorical_features=("from_dtype", None),
    class_weight=(ARRAY, *CLASS_WEIGHT),
    criterion=tuple(growth.CRITERIA),
    max_depth=NUMBER_OR_NONE,
    max_features=(NUMBER, "log2", "sqrt", None),
    max_leaf_nodes=NUMBER_OR_NONE,
    monotonic_cst=(None,),
    random_state=SEED,
)
_ENCODE_CATEGORIES = "encode those columns as numbers first, or use a histogram booster"
RULES = (
    FallbackRule(
        "criterion",
        lambda criterion: not (isinstance(criterion, str) and criterion in growth.CRITERIA),
        "an object",
        "name one of scikit-learn's criteria",
    ),
    # Before scikit-learn 1.9, which retires it, it measures the decrease on a scale of its own.
    FallbackRule(
        "criterion",
        lambda criterion: criterion == "friedman_mse",
        "`'friedman_mse'` with a `min_impurity_decrease`",
        "use criterion='squared_error', which chooses the same splits",
        when=lambda model: model.min_impurity_decrease,
    ),
    FallbackRule(
        "monotonic_cst",
        lambda constraints: constraints is not None,
        "any",
        "leave monotonic_cst out, if the model may be free",
    ),
    FallbackRule(
        "categorical_features",
        lambda chosen: not (chosen is None or isinstance(chosen, str)),
        "a list or a mask; `'from_dtype'` on a frame with categorical columns",
        _ENCODE_CATEGORIES,
    ),
)
_SEVERAL_TARGETS = Reason(
    "unsupported-input",
    "criterion='absolute_error' takes only one target on the GPU",
    "use criterion='squared_error', or MultiOutputRegressor",
    "several-targets",
)
_CATEGORIES = Reason(
    "unsupported-parameter",
    "splits on categorical features are not supported on the GPU",
    _ENCODE_CATEGORIES,
    "categorical_features",
)


def check_tree_call(call: MethodCall, trees: Sequence[BaseDecisionTree] = ()) -> Reason | None:
    """Return why a call must stay on the CPU, if it must. An ensemble gives its fitted `trees`."""
    if _has_categories(call, trees):
        return _CATEGORIES
    if call.method != "fit" or call.estimator.criterion != "absolute_error":
        return None
    y = call.argument(1, "y")
    first_row = np.shape(y[0]) if isinstance(y, list | tuple) and y else getattr(y, "shape", ())[1:]
    return _SEVERAL_TARGETS if math.prod(first_row) > 1 else None


def _has_categories(call: MethodCall, trees: Sequence[BaseDecisionTree]) -> bool:
    model = call.estimator
    if not _sklearn.HAS_CATEGORICAL_SPLITS:
        return False
    # A forest can hold trees from fits with other features.
    fitted = vars_of_each((model, *trees))
    keeps_trees = call.method != "fit" or getattr(model, "warm_start", False)
    if keeps_trees and any(each.get("is_categorical_") is not None for each in fitted):
        return True
    # `explain` asks about `predict` before any fit.
    if model.categorical_features is None or not (call.method == "fit" or call.is_forecast):
        return False
    return sklearn_private.categorical_mask(model, call.data) is not None
