"""Runs each annotated task in its submitter's context, in a Dask worker.

Records go back as events on the client's topic, so a task's result is never touched. A task that
makes no call sends nothing.
"""

from __future__ import annotations

import asyncio
import json
import os
import threading
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from pytest_gpuaccel.dispatch import context, wrapping
from pytest_gpuaccel.dispatch.workers import children, submissions
from pytest_gpuaccel.dispatch.workers.task_logs import TaskLedger
from pytest_gpuaccel.dispatch.workers.worker_config import config_from_json
from pytest_gpuaccel.results import serialization

# The name of the worker plugin, and of the annotation that holds a task's configuration.
NAME = "gpuaccel"

_MAX_SECONDS_TO_SEND = 5


class DaskTaskLedger(TaskLedger):
    """The records of one run of one task."""

    def __init__(self, server: Any, task_config: dict[str, Any]) -> None:
        """Make it on the event loop of `server`, which is a worker, a nanny or the scheduler."""
        super().__init__()
        self.server = server
        self.task_config = task_config
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._run: str | None = None

    def begin(self) -> None:
        """Have the client know before the call starts, since the worker may die in it."""
        if self._run is None and not self.closed:
            self._run = uuid.uuid4().hex
            sent = asyncio.run_coroutine_threadsafe(self._send("began"), self._loop)
            if threading.get_ident() != self._loop_thread:
                with suppress(Exception):  # the loop has stopped, and the task's result is lost too
                    sent.result(_MAX_SECONDS_TO_SEND)

    async def end(self) -> None:
        """Send the records, so that they reach the scheduler before the task's result does."""
        self.closed = True
        if self._run or self:
            await self._send("ended", records=json.dumps(serialization.dump_workers_ledger(self)))

    async def _send(self, event: str, **fields: str) -> None:
        topic = self.task_config["topic"]
        if topic is None or (event == "began" and self.closed):
            return
        message = {"event": event, "to": self.task_config["to"], "run": self._run, **fields}
        if scheduler := getattr(self.server, "scheduler", None):
            with suppress(OSError):  # the cluster is closing
                await scheduler.log_event(topic=topic, msg=message)
        else:
            self.server.log_event(topic, message)


def follow(worker: Any) -> None:
    """Patch a worker's `execute`, since Dask runs a task in a copy of that coroutine's context."""
    if "execute" not in vars(worker):
        worker.execute = partial(_execute, worker, worker.execute)
        call_actor = worker.handlers["actor_execute"]
        handler = worker.handlers["actor_execute"] = partial(_call_actor, worker, call_actor)
        vars(handler)["__name__"] = call_actor.__name__  # which Dask logs


async def run_recorded(
    server: Any, task_config: dict[str, Any] | None, call: Callable[[], Awaitable[Any]]
) -> Any:
    """Await `call` in the context that the configuration describes, and send its records."""
    if task_config is None:
        return await call()
    ledger = DaskTaskLedger(server, task_config)
    try:
        worker_config = config_from_json(json.loads(task_config["worker_config"]))
        inside = worker_config.context(ledger, _worker_index_of(server))
        if worker_config.origin:
            wrapping.wrap_recent()
    except Exception as error:  # the task goes on, and the gate reports the loss
        ledger.note_loss(f"a Dask worker could not start recording: {error!r}")
        inside = context.Context(context.OFF)
    try:
        with context.entered(inside):
            try:
                return await call()
            finally:
                children.collect(ledger)
                submissions.poll()
    finally:
        await ledger.end()


async def _execute(worker: Any, execute: Callable[..., Any], key: Any, **options: Any) -> Any:
    return await run_recorded(
        worker, _task_config_of(worker, key), partial(execute, key, **options)
    )


async def _call_actor(worker: Any, call: Callable[..., Any], actor: Any, **options: Any) -> Any:
    """Count an actor's call for the test now running, since an actor can outlive its own."""
    task_config = _task_config_of(worker, actor)
    return await run_recorded(
        worker, task_config and task_config | {"to": None}, partial(call, actor, **options)
    )


def _task_config_of(worker: Any, key: Any) -> dict[str, Any] | None:
    annotations = getattr(worker.state.tasks.get(key), "annotations", None) or {}
    return annotations.get(NAME)


def _worker_index_of(server: Any) -> int:
    """Return the worker's index, which chooses its GPU. A `LocalCluster` numbers its workers."""
    name = getattr(server, "name", None)
    return name + 1 if isinstance(name, int) else os.getpid()
