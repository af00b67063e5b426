"""The base class of the extensions for XGBoost and LightGBM."""

from __future__ import annotations

import inspect
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from pytest_gpuaccel.backends.contract import ON_GPU, Verdict, Watch
from pytest_gpuaccel.backends.library import LibraryExtension
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

_UNSEEN = Reason(
    "undecided",
    "its boosters could not be asked where they ran",
    "pass callbacks by name, and train for at least one round",
)


class BoosterLibrary(LibraryExtension):
    """A library whose trained boosters report the device that they used."""

    # Parameters that bear on the device, and that a trained booster does not report.
    unreported: tuple[str, ...] = ()

    def plan(self, call: MethodCall) -> Verdict:
        return self.subclass_reason(call) or self.by_parameters(call, self.requested(call))

    def is_native(self, estimator: object) -> bool:
        """Return whether it is a `Booster`, and not one of the classes for scikit-learn."""
        return self.library_class(estimator).__name__ == "Booster"

    def watch(self, call: MethodCall) -> Watch:
        planned = self.plan(call)
        given = {name: self.requested(call).get(name) for name in self.unreported}
        boosters: list[Any] = []
        if call.method == "cv" and not _is_positional(call, "callbacks"):
            call.kwargs["callbacks"] = [
                *(call.kwargs.get("callbacks") or ()),
                self.fold_finder(boosters),
            ]
        result = yield
        if refusal := self.subclass_reason(call):
            return refusal
        if call.method != "cv":
            boosters.append(result if call.estimator is None else self.booster_of(call.estimator))
        if not boosters:
            return _UNSEEN if planned is ON_GPU else planned
        for booster in boosters:
            if (
                verdict := self.by_parameters(call, given | self.settings_of(booster))
            ) is not ON_GPU:
                return self.fell_back() if planned is ON_GPU else planned
        return verdict

    def requested(self, call: MethodCall) -> Mapping[str, Any]:
        """Return the parameters that the call asks for, named as `by_parameters` reads them."""
        return parameters_of(call)

    @abstractmethod
    def by_parameters(self, call: MethodCall, parameters: Mapping[str, Any]) -> Verdict:
        """Return where a booster with these parameters runs the call."""

    @abstractmethod
    def settings_of(self, booster: object) -> dict[str, Any]:
        """Return the parameters that a trained booster really used."""

    @abstractmethod
    def booster_of(self, estimator: object) -> Any: ...

    @abstractmethod
    def fold_finder(self, boosters: list[Any]) -> Any:
        """Return a callback that puts the boosters of `cv`, which returns none, in the list."""


def parameters_of(call: MethodCall) -> Mapping[str, Any]:
    """Return the estimator's parameters, or the `params` argument of `train` or `cv`."""
    if call.estimator is not None:
        return call.estimator.get_params()
    try:
        return dict(call.args[0] if call.args else call.kwargs["params"])
    except (KeyError, TypeError, ValueError):  # for which the library has its words
        return {}


def _is_positional(call: MethodCall, name: str) -> bool:
    return name in list(inspect.signature(call.stock).parameters)[: len(call.args)]
