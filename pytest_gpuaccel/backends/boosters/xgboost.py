"""The extension for XGBoost."""

from __future__ import annotations

import importlib
import json
from collections.abc import Mapping
from typing import Any

from pytest_gpuaccel.backends.boosters import xgboost_devices
from pytest_gpuaccel.backends.boosters.library import BoosterLibrary
from pytest_gpuaccel.backends.contract import ON_GPU, Extension, Verdict, Watch
from pytest_gpuaccel.backends.hookspecs import hookimpl
from pytest_gpuaccel.backends.library import arguments_of, on_the_cpu, refused_on_gpu
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason, is_fit_method

_GPU_UPDATERS = {"grow_gpu_hist", "grow_gpu_approx"}
_DEVICE_UNSEEN = Reason(
    "undecided",
    "the booster was unpickled, so the device that it was asked for is unknown",
    "call its set_param({'device': 'cuda'}) before it predicts",
    "device-unseen",
)


class XGBoost(BoosterLibrary):
    """With no GPU, XGBoost only warns, and its estimators' parameters go on saying "cuda"."""

    name = "xgboost"
    functions = ("xgboost.train", "xgboost.cv")
    classes = ("xgboost.Booster",)
    methods = ("inplace_predict",)
    # Training ends with a reset, after which a tree booster names the default updater.
    unreported = ("updater",)

    def estimators(self) -> list[str]:
        return [
            f"XGB{kind}"
            for kind in ("Classifier", "Regressor", "Ranker", "RFClassifier", "RFRegressor")
        ]

    def imported(self, cls: type) -> None:
        xgboost_devices.follow(cls)

    def plan(self, call: MethodCall) -> Verdict:
        if not self.is_native(call.estimator):
            return super().plan(call)
        if reason := self.subclass_reason(call):
            return reason
        settings = self.settings_of(call.estimator)
        if settings["device"] == "cpu":  # as it also says where it found no GPU
            settings["device"] = xgboost_devices.requested_device(call.estimator)
        if settings["device"] is None:
            return _DEVICE_UNSEEN
        if arguments_of(call).get("approx_contribs") and settings["device"] != "cpu":
            return refused_on_gpu("approx_contribs", True, "exact contributions")
        return self.by_parameters(call, settings)

    def watch(self, call: MethodCall) -> Watch:
        if not self.is_native(call.estimator):
            return (yield from super().watch(call))
        yield
        settings = self.settings_of(call.estimator)
        asked = xgboost_devices.requested_device(call.estimator) or "cpu"
        if reason := self.subclass_reason(call):
            return reason
        if settings["device"] == "cpu" and asked != "cpu":
            return self.fell_back()
        return self.by_parameters(call, settings)

    def by_parameters(self, call: MethodCall, parameters: Mapping[str, Any]) -> Verdict:
        device, method = parameters.get("device") or "cpu", parameters.get("tree_method")
        if method == "gpu_hist":  # the older way of asking
            if _release() >= (3, 1):
                return refused_on_gpu("tree_method", method, "device='cuda', tree_method='hist'")
        elif str(device).partition(":")[0] not in ("cuda", "gpu"):
            return on_the_cpu("device", device, "device='cuda'")
        if parameters.get("booster") != "gblinear":
            return _tree_refusal(parameters, fits=is_fit_method(call.method)) or ON_GPU
        if is_fit_method(call.method) and parameters.get("updater") == "coord_descent":
            return ON_GPU
        return on_the_cpu("booster", "gblinear", "trees, or fit with updater='coord_descent'")

    def settings_of(self, booster: Any) -> dict[str, Any]:
        learner = json.loads(booster.save_config())["learner"]
        inner = learner["gradient_booster"]
        settings = {"device": learner["generic_param"].get("device"), "booster": inner["name"]}
        if linear := inner.get("gblinear_train_param"):
            settings["updater"] = linear.get("updater")
        return settings

    def booster_of(self, estimator: Any) -> Any:
        return estimator.get_booster()

    def fold_finder(self, boosters: list[Any]) -> Any:
        from xgboost.callback import TrainingCallback

        class FoldFinder(TrainingCallback):
            def before_iteration(self, model: Any, epoch: int, evals_log: object) -> bool:
                boosters[:] = [fold.bst for fold in model.cvfolds]
                return False

        return FoldFinder()


def _tree_refusal(parameters: Mapping[str, Any], *, fits: bool) -> Reason | None:
    if updater := parameters.get("updater"):  # it overrides the tree method
        if fits and _GPU_UPDATERS.isdisjoint(str(updater).split(",")):
            return on_the_cpu("updater", updater, "tree_method='hist' or 'approx', and no updater")
    elif parameters.get("tree_method") == "exact":
        return refused_on_gpu("tree_method", "exact", "tree_method='hist' or 'approx'")
    if fits and parameters.get("multi_strategy") == "multi_output_tree" and _release() < (3, 2):
        return refused_on_gpu("multi_strategy", "multi_output_tree", "XGBoost 3.2 or later")
    return None


def _release() -> tuple[int, ...]:
    return tuple(map(int, importlib.import_module("xgboost").__version__.split(".")[:2]))


@hookimpl
def gpuaccel_extension() -> Extension:
    return XGBoost()
