"""Counts a step that `Pipeline(memory=...)` loads from its cache as it counted when it ran.

Its records lie in a JSON file beside the cached result, and go when joblib removes that.
"""

from __future__ import annotations

import json
import warnings
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import sklearn
from joblib.memory import MemorizedFunc

from pytest_gpuaccel.dispatch import context, provenance, steps
from pytest_gpuaccel.dispatch.callers import package_of
from pytest_gpuaccel.dispatch.context import CallState, Context, ProfileScope
from pytest_gpuaccel.dispatch.dispatcher import Dispatcher
from pytest_gpuaccel.dispatch.workers.patching import patch
from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.reports import files
from pytest_gpuaccel.results import serialization
from pytest_gpuaccel.results.records import Call, Ledger, Reason, Record
from pytest_gpuaccel.results.wall import Wall

_PIPELINE_MODULES = ("sklearn.pipeline", "imblearn.pipeline")
_MAX_BYTES = 16 << 20
_UNRECORDED_CACHE = Reason(
    "undecided",
    "its result came from a cache that was filled in another mode, or without the plugin",
    "clear the pipeline's cache",
)


@dataclass
class _Lookup:
    folder: Path | None = None
    is_miss: bool = False


_lookup: ContextVar[_Lookup | None] = ContextVar("gpuaccel_lookup", default=None)


def patch_memory() -> None:
    """Patch joblib's cache, to store and replay the records of pipeline steps."""
    patch(MemorizedFunc, "__call__", _call_cached)
    store = joblib.memory.FileSystemStoreBackend
    patch(store, "load_item", lambda *args, **kwargs: _access(False, *args, **kwargs))
    patch(store, "dump_item", lambda *args, **kwargs: _access(True, *args, **kwargs))


def _access(
    is_miss: bool,
    method: Callable[..., Any],
    store: Any,
    call_id: Sequence[str],
    *args: Any,
    **kwargs: Any,
) -> Any:
    if lookup := _lookup.get():
        lookup.folder = Path(store.location, *call_id)
        lookup.is_miss |= is_miss
    return method(store, call_id, *args, **kwargs)


def _call_cached(call: Callable[..., Any], cached: Any, /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    here = context.current()
    dispatcher, ledgers = context.scope_of(here)
    pipeline = here.enclosing
    is_step = getattr(cached.func, "__module__", None) in _PIPELINE_MODULES
    if not (is_step and args and dispatcher and ledgers and pipeline and pipeline.open):
        return call(cached, *args, **kwargs)
    lookup, ran = _Lookup(), Ledger()
    recording = here._replace(profile=ProfileScope(dispatcher, (ran,), here.profile))
    token = _lookup.set(lookup)
    try:
        with context.entered(recording):
            result = call(cached, *args, **kwargs)
    finally:
        _lookup.reset(token)
    path = lookup.folder and lookup.folder / _file_name(dispatcher)
    if not (lookup.is_miss or ran):
        if path and (stored := _read(path)) is not None:
            _replay(stored, pipeline, here, ledgers)
            return result
        # The cache was filled out of our sight, so only running the step can tell.
        if not _is_all_sklearns(step := args[0]):
            _replay(_undecided(step, pipeline), pipeline, here, ledgers)
            return result
        with context.entered(recording), warnings.catch_warnings(action="ignore"):
            draws = np.random.get_state()
            try:
                cached.func(*args, **kwargs)
            finally:
                np.random.set_state(draws)
    if path and not (ran.lost or ran.differences):
        with suppress(GpuAccelError):  # a read-only cache
            files.write_atomically(path, json.dumps(_portable(ran, pipeline)))
    return result


def _is_all_sklearns(step: object) -> bool:
    """Return whether running it again calls no code of the user's, which may have side effects."""
    parameters = step.get_params().values() if hasattr(step, "get_params") else ()
    code = (each for each in (step, *parameters) if callable(each) or hasattr(each, "transform"))
    return all(package_of(getattr(each, "__module__", "")) in ("sklearn", "numpy") for each in code)


def _undecided(step: object, pipeline: CallState) -> Ledger:
    name = steps.name_in(pipeline, step)
    call = Call(type(step).__name__, "fit_transform", "cpu", "", _UNRECORDED_CACHE, step=name)
    return Ledger([Record.of(call._replace(module=provenance.module_of(type(step))), 1, 0.0)])


def _file_name(dispatcher: Dispatcher) -> str:
    """Return a name for this mode, backend and release, since another's records do not apply."""
    origin = dispatcher.origin
    key = repr((origin.mode, origin.backend, origin.verified, _release(), sklearn.__version__))
    return f"gpuaccel-{zlib.crc32(key.encode()):08x}.json"


@cache
def _release() -> str:
    return metadata.version("pytest-gpuaccel")


def _portable(ran: Ledger, pipeline: CallState) -> serialization.JsonDict:
    """Drop the pipeline's site and step, since another pipeline can share the cache."""
    around = f"{steps.step_of(pipeline)}__"
    portable = Ledger(
        record._replace(
            site="" if record.site == pipeline.site else record.site,
            step=record.step.removeprefix(around),
            region=(),
        )
        for record in ran
    )
    portable.checks = ran.checks
    return serialization.dump_ledger(portable)


def _read(path: Path) -> Ledger | None:
    try:
        return serialization.load_ledger(json.loads(files.read_text(path, _MAX_BYTES)))
    except (GpuAccelError, ValueError, TypeError, KeyError, AttributeError):
        return None


def _replay(stored: Ledger, pipeline: CallState, here: Context, ledgers: Sequence[Ledger]) -> None:
    """Record the stored calls with their times, so that each metric judges as on a cache miss."""
    around = steps.step_of(pipeline)
    records = [
        record._replace(
            site=record.site or pipeline.site,
            step=f"{around}__{record.step}" if around and record.step else record.step,
            region=here.region,
        )
        for record in stored
    ]
    again, seconds = Ledger(records), sum(record.seconds for record in records)
    on_gpu = sum(record.seconds for record in records if record.target == "gpu")
    again.checks = stored.checks
    again.wall.finished = Wall(seconds, seconds, on_gpu)
    for ledger in ledgers:
        ledger.merge_from(again)
    pipeline.inner_counted |= any(record.target in ("gpu", "cpu") for record in records)
