"""The parameters that gradient boosting takes on the GPU, and the calls that stay on the CPU."""

from __future__ import annotations

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.tree import DecisionTreeRegressor

from pytest_gpuaccel.engine.ensemble.gradient_boosting import _sklearn
from pytest_gpuaccel.engine.ensemble.gradient_boosting.objective import Loss
from pytest_gpuaccel.engine.parameters import NUMBER, NUMBER_OR_NONE, SEED, Parameters
from pytest_gpuaccel.engine.patch_detection import altered_member
from pytest_gpuaccel.engine.refusals import EDITED_MODEL
from pytest_gpuaccel.engine.spec import FallbackRule, unsupported_setting
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

PARAMETERS = Parameters(
    *("ccp_alpha", "learning_rate", "min_impurity_decrease", "min_samples_leaf"),
    *("min_samples_split", "min_weight_fraction_leaf", "n_estimators", "subsample", "tol"),
    *("validation_fraction", "verbose", "warm_start"),
    criterion=("deprecated", "friedman_mse", "squared_error"),
    init=("zero", None),
    max_depth=NUMBER_OR_NONE,
    max_features=(NUMBER, "log2", "sqrt", None),
    max_leaf_nodes=NUMBER_OR_NONE,
    n_iter_no_change=NUMBER_OR_NONE,
    random_state=SEED,
)
_LEAVE_INIT_OUT = "leave init out, or use init='zero'"
RULES = (
    FallbackRule(
        "init",
        lambda init: not (init is None or isinstance(init, str)),
        "an estimator",
        _LEAVE_INIT_OUT,
    ),
    # Pruning would come between a tree's growth and the steps in its leaves.
    FallbackRule(
        "ccp_alpha",
        lambda alpha: NUMBER.includes(alpha) and alpha > 0,
        "above 0",
        "limit the trees with max_depth, max_leaf_nodes or min_impurity_decrease",
    ),
    # It measures the decrease on a scale of its own.
    FallbackRule(
        "criterion",
        lambda criterion: criterion == "friedman_mse",
        "`'friedman_mse'` with a `min_impurity_decrease`, before scikit-learn 1.9",
        "use criterion='squared_error', which chooses the same splits",
        when=lambda model: _sklearn.READS_CRITERION and model.min_impurity_decrease,
    ),
)
_MONITOR = Reason(
    "unsupported-parameter",
    "a monitor reads the variables of scikit-learn's own loop",
    "stop early with n_iter_no_change, or read train_score_ after the fit",
    "monitor",
)


def check_call(call: MethodCall) -> Reason | None:
    """Return why a call must stay on the CPU, if it must."""
    model, is_fit = call.estimator, call.method == "fit"
    if is_fit and call.argument(3, "monitor") is not None:
        return _MONITOR
    stages = getattr(model, "estimators_", None)
    if stages is None or (is_fit and not model.warm_start):
        return None
    if not (isinstance(stages, np.ndarray) and stages.ndim == 2):
        return EDITED_MODEL
    if not stages.size:  # as a fit that failed leaves it
        return None if is_fit else EDITED_MODEL
    if _sklearn.loss_class(model).__name__ not in Loss.__members__:
        return EDITED_MODEL
    if not _is_constant(init := getattr(model, "init_", None)):
        return unsupported_setting("init", init, _LEAVE_INIT_OUT)
    if alteration := altered_member(stages.ravel().tolist(), DecisionTreeRegressor, "apply"):
        return Reason("subclass", alteration, "leave the trees as scikit-learn makes them")
    return None


def _is_constant(init: object) -> bool:
    """Tell whether a fitted `init_` predicts the same for every row."""
    if isinstance(init, str) or type(init) is DummyRegressor:
        return True
    return type(init) is DummyClassifier and init.strategy == "prior"
