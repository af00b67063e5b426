"""XGBoost. With no GPU it only warns, and its parameters go on saying "cuda"."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from pytest_gpuaccel.backends.boosters.library import BoosterLibrary, on_the_cpu
from pytest_gpuaccel.backends.contract import ON_GPU, Extension, MethodCall, Verdict
from pytest_gpuaccel.backends.hookspecs import hookimpl
from pytest_gpuaccel.results.records import is_fit_method


class XGBoost(BoosterLibrary):
    name = "xgboost"
    functions = ("xgboost.train", "xgboost.cv")

    def estimators(self) -> list[str]:
        return [
            f"XGB{kind}"
            for kind in ("Classifier", "Regressor", "Ranker", "RFClassifier", "RFRegressor")
        ]

    def by_parameters(self, call: MethodCall, parameters: Mapping[str, Any]) -> Verdict:
        device = parameters.get("device") or "cpu"
        # Releases before 3.1 still take the older way of asking.
        if (
            str(device).partition(":")[0] not in ("cuda", "gpu")
            and parameters.get("tree_method") != "gpu_hist"
        ):
            return on_the_cpu("device", device, "device='cuda'")
        if parameters.get("booster") == "gblinear" and not (
            is_fit_method(call.method) and parameters.get("updater") == "coord_descent"
        ):
            return on_the_cpu("booster", "gblinear", "trees, or fit with updater='coord_descent'")
        return ON_GPU

    def settings_of(self, booster: Any) -> Mapping[str, Any]:
        learner = json.loads(booster.save_config())["learner"]
        inner = learner["gradient_booster"]
        return {
            "device": learner["generic_param"].get("device"),
            "booster": inner["name"],
            "updater": inner.get("gblinear_train_param", {}).get("updater"),
        }

    def booster_of(self, estimator: Any) -> Any:
        return estimator.get_booster()

    def fold_finder(self, boosters: list[Any]) -> Any:
        from xgboost.callback import TrainingCallback

        class FoldFinder(TrainingCallback):
            def before_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
                boosters[:] = [fold.bst for fold in model.cvfolds]
                return False

        return FoldFinder()


@hookimpl
def gpuaccel_extension() -> Extension:
    return XGBoost()
