"""Which calls on trees and forests stay on the CPU."""

from __future__ import annotations

import math

import numpy as np
from sklearn import tree

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.engine.parameters import (
    ARRAY,
    CALLABLE,
    CLASS_WEIGHT,
    NUMBER,
    NUMBER_OR_NONE,
    SEED,
    Parameters,
)
from pytest_gpuaccel.engine.patch_detection import altered_member
from pytest_gpuaccel.engine.spec import FallbackRule
from pytest_gpuaccel.engine.tree import _sklearn, growth
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

_PARAMETERS = Parameters(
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
TREE_PARAMETERS = _PARAMETERS.plus(splitter=("best", "random"))
FOREST_PARAMETERS = _PARAMETERS.plus(
    *("bootstrap", "n_estimators", "verbose", "warm_start"),
    class_weight=(ARRAY, *CLASS_WEIGHT, "balanced_subsample"),
    max_samples=NUMBER_OR_NONE,
    n_jobs=NUMBER_OR_NONE,
    oob_score=(NUMBER, CALLABLE),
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
_SEVERAL_MEDIANS = Reason(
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


def check_tree_call(call: MethodCall) -> Reason | None:
    if _has_categories(call):
        return _CATEGORIES
    if call.method != "fit" or call.estimator.criterion != "absolute_error":
        return None
    y = call.args[1] if len(call.args) > 1 else call.kwargs.get("y")
    first_row = np.shape(y[0]) if isinstance(y, list | tuple) and y else getattr(y, "shape", ())[1:]
    return _SEVERAL_MEDIANS if math.prod(first_row) > 1 else None


def _has_categories(call: MethodCall) -> bool:
    model = call.estimator
    if not _sklearn.TREES_TAKE_CATEGORIES:
        return False
    # A forest can hold trees from fits with other features.
    fitted = model, *getattr(model, "estimators_", ())
    keeps_trees = call.method != "fit" or getattr(model, "warm_start", False)
    if keeps_trees and any(getattr(each, "is_categorical_", None) is not None for each in fitted):
        return True
    # `explain` asks about `predict` before any fit.
    if model.categorical_features is None or not (call.method == "fit" or call.is_forecast):
        return False
    return sklearn_private.categorical_mask(model, call.data) is not None


def check_forest_call(call: MethodCall) -> Reason | None:
    """One GPU call would skip whatever a user changed about the forest's trees."""
    forest, method = call.estimator, call.method
    members = [forest.estimator] if method == "fit" else getattr(forest, "estimators_", None)
    if not members:
        return None
    if method not in ("fit", "apply"):
        method = "predict_proba" if hasattr(forest, "predict_proba") else "predict"
    stock = getattr(tree, type(members[0]).__name__, tree.BaseDecisionTree)
    if alteration := altered_member(members, stock, method):
        return Reason("subclass", alteration, "leave the forest's trees as scikit-learn makes them")
    return check_tree_call(call)
