"""The backend that records or predicts cuml.accel's dispatch."""

from __future__ import annotations

import importlib
from contextlib import suppress
from importlib import metadata
from time import perf_counter
from typing import Any

from scipy import sparse

from pytest_gpuaccel.backends.built_in import BuiltInBackend
from pytest_gpuaccel.backends.contract import ON_GPU, Verdict, Watch
from pytest_gpuaccel.backends.cuml import failures, fits, wording
from pytest_gpuaccel.backends.host_call import call_on_host, needs_host_copies
from pytest_gpuaccel.compat import cuml_private
from pytest_gpuaccel.compat.lineage import changed_by_subclass, lineage_of
from pytest_gpuaccel.device.discovery import brief, cuda_for_wheels, describe_gpu
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.errors import BackendError
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason, is_fit_method

_WOULD_TRY_THE_GPU = (
    "cuml.accel is on, and would try the GPU in a run that only predicts: "
    f"{cuml_private.HOW_TO_LEAVE_OFF}"
)
_WHEELS = ("cuml-cu13", "cuml-cu12", "cuml")


class CumlBackend(BuiltInBackend):
    """Watches cuml.accel compute in `gpu` mode, and asks it in `predict` mode."""

    name = "cuml"
    starts_early = True
    packages = ("cuml", *cuml_private.OTHER_LIBRARIES)
    rescans_after = cuml_private.OTHER_LIBRARIES

    def __init__(self) -> None:
        self._load_seconds = 0.0

    @property
    def startup_seconds(self) -> float:
        return self._load_seconds

    def start(self, worker_index: int) -> str:
        return describe_gpu()  # cuML itself imports and installs without one

    def prepare(self, *, predicts: bool) -> None:
        if predicts and cuml_private.is_switched_on():
            raise BackendError(_WOULD_TRY_THE_GPU)
        if not self._load_seconds:
            began = perf_counter()
            _load()
            self._load_seconds = perf_counter() - began
        if not predicts:
            self.switch_on()

    def switch_on(self) -> None:
        importlib.import_module("cuml.accel").install()

    def estimators(self) -> list[str]:
        _load()
        return [cls.__name__ for cls in cuml_private.proxies()]

    def plan(self, call: MethodCall) -> Verdict:
        model = call.estimator
        if cuml_private.is_proxy(model):
            if not call.is_forecast:
                raise BackendError(_WOULD_TRY_THE_GPU)
            proxy_class, model = type(model), cuml_private.inner_estimator(model)
        elif (proxy_class := _proxy_class(type(model))) is None or call.is_built_inside:
            return _unaccelerated(call)
        try:
            return _predict_verdict(call, proxy_class, model)
        except Exception as error:
            return wording.undecided(error)

    def run_on_cpu(self, call: MethodCall) -> Any:
        """Take CuPy arrays and return results on the host, as cuml.accel does."""
        if needs_host_copies(call) and _proxy_class(type(call.estimator)):
            return call_on_host(call)
        return NotImplemented

    def predicted(self, call: MethodCall, verdict: Verdict) -> None:
        model = call.estimator
        if (proxy_class := _proxy_class(type(model))) is None:
            return
        if is_fit_method(call.method):
            fits.remember(model, verdict, on_sparse=sparse.issparse(call.data))
        elif verdict is not ON_GPU and (fit := fits.last_fit(model)) and fit.verdict is ON_GPU:
            with suppress(Exception):  # its verdict has said so
                if cuml_private.refused_parameters(proxy_class, model):  # set since, for good
                    fits.remember(model, wording.FITTED_ON_CPU)

    def watch(self, call: MethodCall) -> Watch:
        if not cuml_private.is_proxy(call.estimator):
            yield
            return _unaccelerated(call)
        with cuml_private.capturing_dispatch() as reported:
            yield
        verdict = (
            _reported_verdict(call, reported[call.name])
            if call.name in reported
            else wording.UNREPORTED
        )
        if is_fit_method(call.method):
            fits.remember(call.estimator, verdict, on_sparse=sparse.issparse(call.data))
        return verdict


def _load() -> None:
    versions = (each.version for name in _WHEELS for each in metadata.distributions(name=name))
    version = next(versions, None)
    if version is None:
        raise _with_fix("the cuml backend needs cuML, which is not installed")
    if ".".join(version.split(".")[:2]) not in cuml_private.TESTED:
        raise _with_fix(f"the cuml backend is not tested with cuML {version}, and could misread it")
    try:
        cuml_private.proxies()
    except Exception as error:
        raise _with_fix(f"cuML {version} does not import ({brief(error)})") from error


def _with_fix(problem: str) -> BackendError:
    wheel = f"cuml-cu{cuda_for_wheels()}=={cuml_private.TESTED[-1]}.*"
    return BackendError(f"{problem}; run: pip install '{wheel}'")


def _proxy_class(cls: type) -> Any:
    library = str(cls.__module__).partition(".")[0]
    is_accelerated = library == "sklearn" or library in cuml_private.OTHER_LIBRARIES
    return cuml_private.proxies(library).get(cls) if is_accelerated else None


def _unaccelerated(call: MethodCall) -> Reason:
    cls = call.estimator.__class__
    if _proxy_class(cls):
        return wording.NOT_ITS_CLASS
    sklearn_class = lineage_of(cls).base
    if _proxy_class(sklearn_class):
        return changed_by_subclass(sklearn_class, "cuml.accel runs every subclass on the CPU")
    return reasons.host_only(call, sklearn_class.__name__) or reasons.no_implementation(
        cls.__name__
    )


def _predict_verdict(call: MethodCall, proxy_class: object, model: object) -> Verdict:
    if refusal := cuml_private.refused_parameters(proxy_class, model):
        return wording.of_parameters(refusal)
    starts_afresh = call.method.startswith("fit") or not fits.is_fitted(model)
    fit = None if starts_afresh else fits.last_fit(call.estimator)
    if fit and fit.verdict is not ON_GPU:
        return fit.verdict
    if fit and fit.is_reassigned(call.estimator):
        return wording.FITTED_ON_CPU
    if fit and fit.is_written_into(call.estimator):
        return wording.EDITED
    if refusal := cuml_private.refused_call(
        proxy_class, model, call.method, call.args, call.kwargs
    ):
        return wording.of_call(refusal, call.name)
    if not (starts_afresh or fit):
        return wording.FIT_UNSEEN
    # `explain` asks about the later calls of a model that it has not fitted, on the same data.
    on_sparse = fit.on_sparse if fit else sparse.issparse(call.data)
    return failures.failure_of(call, model, fitted_on_sparse=on_sparse) or ON_GPU


def _reported_verdict(call: MethodCall, refusal: str | None) -> Verdict:
    if refusal is None:
        return ON_GPU
    proxy = call.estimator
    if parameters := cuml_private.refused_parameters(
        type(proxy), cuml_private.inner_estimator(proxy)
    ):
        return wording.of_parameters(parameters)
    if refusal != cuml_private.NOT_FITTED_ON_GPU:
        return wording.of_call(refusal, call.name)
    fit = fits.last_fit(proxy)
    return fit.verdict if fit and fit.verdict is not ON_GPU else wording.FITTED_ON_CPU
