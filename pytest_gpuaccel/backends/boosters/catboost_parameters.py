"""The options of a CatBoost fit that only one of its devices accepts."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from pytest_gpuaccel.backends.boosters import catboost_private
from pytest_gpuaccel.backends.library import arguments_of
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

# Its check of the options passes every loss, and the GPU's trainer then raises for one it lacks.
_GPU_LOSSES = frozenset(
    {"RMSE", "MAE", "MAPE", "Quantile", "LogLinQuantile", "Lq", "Huber", "Expectile"}
    | {"Poisson", "Tweedie", "RMSEWithUncertainty", "MultiRMSE"}
    | {"Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll"}
    | {"MultiLogloss", "MultiCrossEntropy"}
    | {"PairLogit", "PairLogitPairwise", "YetiRank", "YetiRankPairwise"}
    | {"QueryRMSE", "QuerySoftMax", "QueryCrossEntropy"}
)
# A fit takes these out of the options before it checks them.
_ABOUT_THE_DATA = ("cat_features", "text_features", "embedding_features")
_ONLY_ON_GPU = (
    "add_ridge_penalty_to_loss_function",
    "data_partition",
    "fixed_binary_splits",
    "fold_size_loss_normalization",
    "min_fold_size",
)
_CTR_OPTIONS = ("simple_ctr", "combinations_ctr", "per_feature_ctr")
# Values that only a GPU has, and the nearest that the CPU has.
_CPU_VALUES = {
    "task_type": {"GPU": "CPU"},
    "bootstrap_type": {"Poisson": "Bernoulli"},
    "grow_policy": {"Region": "Depthwise"},
    "leaf_estimation_backtracking": {"Armijo": "AnyImprovement"},
    "score_function": {"NewtonL2": "L2", "NewtonCosine": "Cosine", "SolarL2": "L2", "LOOL2": "L2"},
}
_SOURCE_POSITION = re.compile(r"^\S+:\d+: (Error: )?")


def changes_for_cpu(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return the changes that let a GPU fit run on the CPU. None removes a parameter."""
    changes: dict[str, Any] = {}
    for name, value in parameters.items():
        if name in _ONLY_ON_GPU or (name in _CTR_OPTIONS and "FeatureFreq" in str(value)):
            changes[name] = None
        elif str(value) in _CPU_VALUES.get(name, ()):
            changes[name] = _CPU_VALUES[name][str(value)]
    return changes


def refusal(call: MethodCall, parameters: Mapping[str, Any]) -> Reason | None:
    """Return why a fit with `task_type="GPU"` would raise on a GPU, or might."""
    arguments = arguments_of(call)
    loss = parameters.get("loss_function") or parameters.get("objective") or _default_loss(call)
    if not (isinstance(loss, str) and loss.partition(":")[0] in _GPU_LOSSES):
        return Reason(
            "undecided",
            "its loss is not among those that CatBoost is known to have on the GPU",
            "run it in gpu mode, or accept it here with --gpu-allow='CatBoost*:undecided'",
            "loss_function",
        )
    eval_sets = arguments.get("eval_set", arguments.get("evals"))
    if isinstance(eval_sets, list) and len(eval_sets) > 1:
        return _refused("eval_set", "it takes only one set there")
    if arguments.get("callbacks") is not None:
        return _refused("callbacks", "it calls no Python callback there")
    if arguments.get("init_model") is not None:
        return _refused("init_model", "it cannot continue a model there")
    if _constrains(parameters.get("monotone_constraints")):
        return _refused("monotone_constraints", "it has them only on the CPU")
    options = {name: value for name, value in parameters.items() if name not in _ABOUT_THE_DATA}
    options.pop("objective", None)
    return _by_its_own_check(options | {"loss_function": loss})


def _by_its_own_check(options: dict[str, Any]) -> Reason | None:
    if (error := catboost_private.validation_error(options)) is None:
        return None
    causes = (
        name
        for name in sorted(options.keys() - {"task_type", "loss_function"})
        if not catboost_private.validation_error({k: v for k, v in options.items() if k != name})
    )
    return _refused(next(causes, "options"), _SOURCE_POSITION.sub("", error)[:160])


def _refused(name: str, why: str) -> Reason:
    message = f"CatBoost refuses {name} on the GPU: {why}"
    return Reason("unsupported-parameter", message, f"change {name}, or train on the CPU", name)


def _default_loss(call: MethodCall) -> str:
    classes = {cls.__name__ for cls in type(call.estimator).__mro__}
    if "CatBoostClassifier" not in classes:
        return "YetiRank" if "CatBoostRanker" in classes else "RMSE"
    labels = arguments_of(call).get("y")
    if labels is None and hasattr(call.data, "get_label"):  # a Pool
        labels = call.data.get_label()
    return "MultiClass" if len(set(np.ravel(labels).tolist())) > 2 else "Logloss"  # type: ignore[arg-type]


def _constrains(constraints: Any) -> bool:
    """Return whether any feature is constrained. In a list, a dict or text, 0 leaves one free."""
    if constraints is None:
        return False
    if isinstance(constraints, str):
        constraints = [each.rpartition(":")[2] for each in constraints.strip("()").split(",")]
    elif isinstance(constraints, Mapping):
        constraints = constraints.values()
    return any(str(each).strip() not in ("0", "") for each in constraints)
