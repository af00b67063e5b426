"""The extension for CatBoost."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pytest_gpuaccel.backends.boosters import catboost_parameters, catboost_private
from pytest_gpuaccel.backends.contract import ON_GPU, Extension, Verdict, Watch
from pytest_gpuaccel.backends.hookspecs import hookimpl
from pytest_gpuaccel.backends.library import LibraryExtension, arguments_of, call_with, on_the_cpu
from pytest_gpuaccel.device.discovery import has_gpu
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason, is_fit_method

_SEARCHES = ("grid_search", "randomized_search", "select_features")
_PREDICTIONS = ("predict", "predict_proba", "predict_log_proba")
_ACCEPT = "accept it with --gpu-allow='CatBoost*:unsupported-method', or gate on --gpu-metric=fits"
_PREDICTS_ON_CPU = Reason(
    "unsupported-method",
    "CatBoost predicts on the CPU, unless the call itself has task_type='GPU'",
    f"pass that to the call, or {_ACCEPT}",
)
_ONLY_ON_CPU = Reason("unsupported-method", "CatBoost has this method only on the CPU", _ACCEPT)
_SEARCHES_DEVICES = Reason(
    "undecided",
    "task_type is among the searched parameters",
    "set it on the model, and leave it out of the search",
    "task_type",
)


class CatBoost(LibraryExtension):
    """CatBoost never falls back: where it cannot use the GPU that it is asked for, it raises."""

    name = "catboost"
    base_class = "CatBoost"
    classes = ("catboost.CatBoost",)
    methods = (*_SEARCHES, "virtual_ensembles_predict", "calc_leaf_indexes", "eval_metrics")
    functions = ("catboost.train", "catboost.cv")

    def estimators(self) -> list[str]:
        return [f"CatBoost{kind}" for kind in ("", "Classifier", "Regressor", "Ranker")]

    def plan(self, call: MethodCall) -> Verdict:
        if reason := self._off_the_gpu(call):
            return reason
        if _trains(call):
            return catboost_parameters.refusal(call, _parameters_of(call)) or ON_GPU
        return _prediction_refusal(call.estimator) or ON_GPU

    def watch(self, call: MethodCall) -> Watch:
        reason = self._off_the_gpu(call)
        result = yield
        if reason or call.method not in ("fit", "train"):
            return reason or ON_GPU  # no model records where the others ran, but they did not raise
        model = result if call.estimator is None else call.estimator
        return ON_GPU if model.get_all_params().get("task_type") == "GPU" else self.fell_back()

    def run_without_gpu(self, call: MethodCall) -> Any:
        """Run the call with the CPU as its device, and without the options that only a GPU has."""
        if _task_type(call) != "GPU" or has_gpu():
            return NotImplemented
        if not _trains(call):
            return call_with(call, "task_type", "CPU")
        asked = _parameters_of(call)
        changes = catboost_parameters.changes_for_cpu(asked)
        originals = {name: asked[name] for name in changes}
        if call.estimator is None:
            on_cpu = {k: v for k, v in {**asked, **changes}.items() if v is not None}
            result = call_with(call, "params", on_cpu)
            if call.method == "train":
                catboost_private.update_parameters(result, originals)
            return result
        catboost_private.update_parameters(call.estimator, changes)
        try:
            return call.stock(call.estimator, *call.args, **call.kwargs)
        finally:
            catboost_private.update_parameters(call.estimator, originals)

    def _off_the_gpu(self, call: MethodCall) -> Reason | None:
        """Return why the call does not ask for the GPU."""
        if reason := self.subclass_reason(call):
            return reason
        if call.method in _SEARCHES and _searches_task_type(call):
            return _SEARCHES_DEVICES
        if (task_type := _task_type(call)) == "GPU":
            return None
        if _trains(call):
            return on_the_cpu("task_type", task_type, "task_type='GPU'")
        is_ranker = self.library_class(call.estimator).__name__ == "CatBoostRanker"
        return _PREDICTS_ON_CPU if call.method in _PREDICTIONS and not is_ranker else _ONLY_ON_CPU


def _trains(call: MethodCall) -> bool:
    return is_fit_method(call.method) or call.method in _SEARCHES


def _parameters_of(call: MethodCall) -> Mapping[str, Any]:
    if call.estimator is not None:
        return catboost_private.parameters_of(call.estimator)
    given = arguments_of(call).get("params")
    return given if isinstance(given, Mapping) else {}  # for the rest CatBoost has its words


def _task_type(call: MethodCall) -> str:
    settings = _parameters_of(call) if _trains(call) else arguments_of(call)
    return str(settings.get("task_type", "CPU"))


def _searches_task_type(call: MethodCall) -> bool:
    arguments = arguments_of(call)
    grids = arguments.get("param_grid") or arguments.get("param_distributions") or ()
    grids = grids if isinstance(grids, list | tuple) else [grids]
    return any("task_type" in grid for grid in grids)


def _prediction_refusal(model: Any) -> Reason | None:
    """Return a reason if the model is of a kind for which CatBoost's GPU evaluator raises."""
    if not model.is_fitted():  # CatBoost will raise
        return None
    bias = model.get_scale_and_bias()[1]
    if (
        model.get_cat_feature_indices()
        or model.get_text_feature_indices()
        or model.get_embedding_feature_indices()
    ):
        kind = "features that are not numeric"
    elif isinstance(bias, list) and len(bias) > 1:
        kind = "several outputs"
    elif not catboost_private.has_symmetric_trees(model):
        kind = "trees that are not symmetric"
    else:
        return None
    message = f"CatBoost refuses to predict on the GPU for a model with {kind}"
    return Reason("unsupported-method", message, f"predict on the CPU, and {_ACCEPT}", kind)


@hookimpl
def gpuaccel_extension() -> Extension:
    return CatBoost()
