"""The extension for LightGBM."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from pytest_gpuaccel.backends.boosters import lightgbm_parameters
from pytest_gpuaccel.backends.boosters.library import BoosterLibrary, parameters_of
from pytest_gpuaccel.backends.contract import ON_GPU, Extension, Verdict, Watch
from pytest_gpuaccel.backends.hookspecs import hookimpl
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason, is_fit_method

_PREDICTS_ON_CPU = Reason(
    "unsupported-method",
    "LightGBM predicts only on the CPU",
    "accept it with --gpu-allow='LGBM*:unsupported-method', or gate on --gpu-metric=fits",
)
_BOOSTER_PREDICTS_ON_CPU = _PREDICTS_ON_CPU._replace(
    hint=_PREDICTS_ON_CPU.hint.replace("LGBM*", "Booster")
)


class LightGBM(BoosterLibrary):
    """LightGBM can train on a GPU, and always predicts on the CPU."""

    name = "lightgbm"
    functions = ("lightgbm.train", "lightgbm.cv")
    classes = ("lightgbm.Booster",)

    def estimators(self) -> list[str]:
        return [f"LGBM{kind}" for kind in ("Classifier", "Regressor", "Ranker")]

    def plan(self, call: MethodCall) -> Verdict:
        return _BOOSTER_PREDICTS_ON_CPU if self.is_native(call.estimator) else super().plan(call)

    def watch(self, call: MethodCall) -> Watch:
        if not self.is_native(call.estimator):
            return (yield from super().watch(call))
        yield
        return _BOOSTER_PREDICTS_ON_CPU

    def run_without_gpu(self, call: MethodCall) -> Any:
        """Run a fit with the CPU as its device, since LightGBM raises for one that it lacks."""
        if not is_fit_method(call.method) or self.is_native(call.estimator):
            return NotImplemented
        device = lightgbm_parameters.device_of(self.requested(call))
        if device not in lightgbm_parameters.GPU_DEVICES:
            return NotImplemented
        asked = {k: v for k, v in parameters_of(call).items() if k in ("device", "device_type")}
        cpu = dict.fromkeys(asked, "cpu")
        if call.estimator is None:
            others = {name: value for name, value in call.kwargs.items() if name != "params"}
            return call.stock({**parameters_of(call), **cpu}, *call.args[1:], **others)
        call.estimator.set_params(**cpu)
        try:
            return call.stock(call.estimator, *call.args, **call.kwargs)
        finally:
            call.estimator.set_params(**asked)

    def requested(self, call: MethodCall) -> Mapping[str, Any]:
        return lightgbm_parameters.requested(call)

    def by_parameters(self, call: MethodCall, parameters: Mapping[str, Any]) -> Verdict:
        if not is_fit_method(call.method):
            return _PREDICTS_ON_CPU
        return lightgbm_parameters.refusal(parameters) or ON_GPU

    def settings_of(self, booster: Any) -> dict[str, Any]:
        """Read them from the model's text, which alone has them with any conflict resolved."""
        text = booster.model_to_string(num_iteration=1).rpartition("\nparameters:\n")[2]
        return dict(re.findall(r"^\[(device_type): (.*)\]$", text, re.MULTILINE))

    def booster_of(self, estimator: Any) -> Any:
        return estimator.booster_

    def fold_finder(self, boosters: list[Any]) -> Any:
        def find(env: Any) -> None:
            boosters[:] = env.model.boosters

        find.before_iteration = True  # type: ignore[attr-defined]  # early stopping skips later ones
        return find


@hookimpl
def gpuaccel_extension() -> Extension:
    return LightGBM()
