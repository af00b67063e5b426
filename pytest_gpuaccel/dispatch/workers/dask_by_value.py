"""The code that a Dask client sends to its cluster, which may lack this package.

All of it is defined inside functions, so that cloudpickle sends it by value. It must name nothing
of ours but constants, and reaches `dask_worker` by an import that is allowed to fail.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any

from pytest_gpuaccel.dispatch.workers.dask_worker import NAME

_WORKER_MODULE = "pytest_gpuaccel.dispatch.workers.dask_worker"
_RUNNING = ("executing", "long-running", "cancelled", "resumed")


def worker_plugin() -> Any:
    """Return the plugin. It leaves unannotated tasks alone, so it can stay on a shared cluster."""

    class RecordingPlugin(sys.modules["distributed"].WorkerPlugin):  # type: ignore[misc]
        name = NAME
        idempotent = True
        unfollowed: Any = None

        def setup(self, worker: object) -> None:
            try:
                importlib.import_module(_WORKER_MODULE).follow(worker)
            except Exception:
                self.unfollowed = worker

        def transition(self, key: object, start: str, finish: str, **options: object) -> None:
            worker = self.unfollowed
            if worker and start in _RUNNING and "sklearn" in sys.modules:
                annotations = getattr(worker.state.tasks.get(key), "annotations", None) or {}
                if (task_config := annotations.get(NAME)) and task_config["topic"]:
                    worker.log_event(
                        task_config["topic"], {"event": "unrecorded", "to": task_config["to"]}
                    )

    return RecordingPlugin()


def relay_for(function: Callable[..., Any], task_config: dict[str, Any]) -> Callable[..., Any]:
    """Return what `Client.run` is to send in place of `function`."""
    utilities = sys.modules["distributed.utils"]
    is_coroutine = utilities.iscoroutinefunction(function)
    wants = [
        name for name in ("dask_worker", "dask_scheduler") if utilities.has_arg(function, name)
    ]

    async def relay(*args: Any, dask_worker: Any, **kwargs: Any) -> Any:
        async def call() -> Any:
            result = function(*args, **kwargs | dict.fromkeys(wants, dask_worker))
            return await result if is_coroutine else result

        try:
            worker_module = importlib.import_module(_WORKER_MODULE)
        except Exception:
            worker_module = None
        if worker_module:
            return await worker_module.run_recorded(dask_worker, task_config, call)
        try:
            return await call()
        finally:
            if task_config["topic"] and "sklearn" in sys.modules:
                message = {"event": "unrecorded", "to": task_config["to"]}
                if scheduler := getattr(dask_worker, "scheduler", None):
                    await scheduler.log_event(topic=task_config["topic"], msg=message)
                else:
                    dask_worker.log_event(task_config["topic"], message)

    relay.__name__ = getattr(function, "__name__", type(function).__name__)  # for Dask's logs
    return relay
