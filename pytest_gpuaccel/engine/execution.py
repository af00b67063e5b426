"""Running one planned call on the GPU, so that a failure leaves the estimator as it was."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import tee
from types import GeneratorType, MethodType
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import is_cupy_array
from pytest_gpuaccel.device.interface import Device, DeviceFaultError, DeviceMemoryError
from pytest_gpuaccel.engine import residency
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.ownership import own_vars, shallow_copy
from pytest_gpuaccel.engine.registry import spec_of, supported_functions
from pytest_gpuaccel.engine.resident_models import ResidentModels
from pytest_gpuaccel.engine.streaming import Streaming
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import is_fit_method

_FITTED_HOOK = "__sklearn_is_fitted__"


def execute(
    device: Device,
    models: ResidentModels,
    call: MethodCall,
    undo: list[Callable[[], None]],
    streaming: Streaming,
    *,
    alone: bool,
    frame: Any = None,
) -> object:
    """Return the call's result. A fit works on a copy, and changes the estimator only at its end.

    If it raises, the caller must run what it has added to `undo`, last first. With `alone`, it
    waits until it has the GPU to itself. A generator computes as it is read, and not here.
    `frame` is a pandas frame with the columns of an `X` that is on the device.
    """
    if call.estimator is None:
        return _execute_function(device, call, undo, streaming, alone=alone)
    estimator, spec = call.estimator, spec_of(call.estimator)
    assert spec is not None
    if fits := is_fit_method(call.method):
        sklearn_private.validate_parameters(estimator)
        models.forget(estimator)
    elif spec.needs_fit and not _is_plainly_fitted(estimator):
        check_is_fitted(estimator)
    # A shallow one is enough, since algorithms replace attributes and never write into them.
    model = shallow_copy(estimator) if fits else estimator
    one_shot = _share_splits(estimator, model, undo) if fits else {}
    as_frame = call.method in ("transform", "fit_transform") and (
        sklearn_private.wants_data_frames(model)
    )
    keeps = call.keeps_output and not as_frame
    stays = keeps or (is_cupy_array(call.data) and not as_frame)
    for_job = call.known_vectors.around(device) if call.known_vectors else device
    kept_models = None if fits or alone else models
    job = Job(for_job, model, undo, stays, keeps, models=kept_models, streaming=streaming)
    if frame is not None:
        job = replace(job, from_frame=(call.data, frame))
    with device.session(alone=alone):
        args, kwargs = _download_all_but_data(call, device)
        is_taken = type(call.data) in spec.placeholders and call.method != "inverse_transform"
        if residency.is_resident(call.data) and not is_taken:
            args[0] = residency.for_engine(device, call.data)
            if is_cupy_array(args[0]) and call.data.frame is not None:
                job = replace(job, from_frame=(args[0], call.data.frame))
            elif fits and type(call.data) is residency.Uploaded:
                job = replace(job, from_array=(args[0], call.data.given))
        result = spec.methods[call.method](job, *args, **kwargs)
        if keeps:
            result = residency.keep_or_download(device, result, _on_the_host_again(call))
        for value in vars(model).values() if fits and residency.is_resident(call.data) else ():
            residency.spill(value)  # a sparse input that the model stores
    if type(result) is GeneratorType:
        return result
    if fits:
        vars(model).update(one_shot)
        _copy_state(model, estimator)
        models.forget(estimator)  # another thread may have predicted meanwhile
        if job.before_scoring and call.known_vectors and not alone:
            vars(model).clear()  # or its references would put the estimator's state in doubt
            _prepare_scoring(replace(job, model=estimator, models=models))
    if as_frame:
        return sklearn_private.as_configured_output(estimator, result, call.data)
    return estimator if call.method in ("fit", "partial_fit") else result


def _share_splits(
    estimator: BaseEstimator, model: BaseEstimator, undo: list[Callable[[], None]]
) -> dict[str, object]:
    """Keep a failed attempt from using up an iterator as `cv`. Return what a finished fit keeps."""
    if not isinstance(splits := own_vars(model).get("cv"), Iterator):
        return {}
    own_vars(model)["cv"], spare = tee(splits)
    undo.append(partial(own_vars(estimator).__setitem__, "cv", spare))
    return {"cv": splits}


def _prepare_scoring(job: Job[Any]) -> None:
    """The fit has succeeded, so a failure here only costs the next call an upload."""
    with suppress(DeviceMemoryError, DeviceFaultError), job.device.session():
        for step in job.before_scoring:
            step(job)


def _is_plainly_fitted(estimator: BaseEstimator) -> bool:
    """scikit-learn's own check builds the estimator's tags, which is a tenth of a small call."""
    own = own_vars(estimator)
    has_hook = hasattr(type(estimator), _FITTED_HOOK) or _FITTED_HOOK in own
    return "n_features_in_" in own and not has_hook


def _on_the_host_again(call: MethodCall) -> residency.Recompute:
    """A fit is not repeated, since the model has learned all that its `transform` needs."""
    estimator, given = call.estimator, residency.recompute_of(call.data)
    method = "transform" if call.method == "fit_transform" else call.method
    return lambda: getattr(estimator, method)(given())


def _execute_function(
    device: Device,
    call: MethodCall,
    undo: list[Callable[[], None]],
    streaming: Streaming,
    *,
    alone: bool,
) -> object:
    """A function has no model. Its job gets a blank one, which holds only the call's seed."""
    spec, given = supported_functions()[call.method], call.arguments()
    model = BaseEstimator()
    vars(model)["random_state"] = given.get("random_state")
    job = Job(device, model, undo, stays_on_device=is_cupy_array(call.data), streaming=streaming)
    with device.session(alone=alone):
        arguments = {name: given[name] for name in _parameters_of(spec.function) if name in given}
        for name, value in arguments.items():
            if name not in spec.matrices and is_cupy_array(value):
                arguments[name] = device.download(value)
        return spec.function(job, **arguments)


@cache
def _parameters_of(function: Callable[..., object]) -> list[str]:
    return [*inspect.signature(function).parameters][1:]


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
