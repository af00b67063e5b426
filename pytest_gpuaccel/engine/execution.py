"""Running one planned call on the GPU, so that a failure leaves the estimator as it was."""

from __future__ import annotations

from collections.abc import Callable
from types import GeneratorType, MethodType
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import is_cupy_array
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.registry import spec_of
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import is_fit_method


def execute(
    device: Device, call: MethodCall, undo: list[Callable[[], None]], *, alone: bool
) -> object:
    """Return the call's result. A fit works on a copy, and changes the estimator only at its end.

    If it raises, the caller must run what it has added to `undo`, last first. With `alone`, it
    waits until it has the GPU to itself. A generator computes as it is read, and not here.
    """
    estimator, spec = call.estimator, spec_of(call.estimator)
    assert spec is not None
    if fits := is_fit_method(call.method):
        sklearn_private.validate_parameters(estimator)
    elif spec.needs_fit:
        check_is_fitted(estimator)
    model = _shallow_copy(estimator) if fits else estimator
    as_frame = call.method in ("transform", "fit_transform") and (
        sklearn_private.wants_data_frames(model)
    )
    job = Job(device, model, undo, stays_on_device=is_cupy_array(call.data) and not as_frame)
    with device.session(alone=alone):
        args, kwargs = _download_all_but_data(call, device)
        result = spec.methods[call.method](job, *args, **kwargs)
    if type(result) is GeneratorType:
        return result
    if fits:
        _copy_state(model, estimator)
    if as_frame:
        return sklearn_private.as_configured_output(estimator, result, call.data)
    return estimator if call.method in ("fit", "partial_fit") else result


def _shallow_copy(estimator: BaseEstimator) -> BaseEstimator:
    """It is enough, since algorithms replace a model's attributes and never write into them."""
    copy = object.__new__(type(estimator))
    vars(copy).update(vars(estimator))
    return copy


def _copy_state(source: BaseEstimator, target: BaseEstimator) -> None:
    for name, value in vars(source).items():
        is_bound = type(value) is MethodType and value.__self__ is source
        vars(target)[name] = MethodType(value.__func__, target) if is_bound else value
    for name in vars(target).keys() - vars(source).keys():
        del vars(target)[name]


def _download_all_but_data(call: MethodCall, device: Device) -> tuple[list[Any], dict[str, Any]]:
    """Only `X` may stay on the device, since scikit-learn's own code checks the other arguments."""

    def moved(value: object) -> object:
        return device.download(value) if is_cupy_array(value) else value

    args = [*call.args[:1], *map(moved, call.args[1:])]
    kwargs = {k: v if k == "X" and v is call.data else moved(v) for k, v in call.kwargs.items()}
    return args, kwargs
