"""Patches Dask's `Client`, at the moment work is sent.

A graph is left as it is, with its keys, and gains an annotation that holds its configuration. That
covers `submit`, `map`, `compute`, `persist` and `get` alike.
"""

from __future__ import annotations

import json
import sys
import threading
import traceback
from collections.abc import Callable
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from pytest_gpuaccel.dispatch import context
from pytest_gpuaccel.dispatch.context import Context
from pytest_gpuaccel.dispatch.workers import dask_by_value
from pytest_gpuaccel.dispatch.workers.dask_connection import ClusterConnection
from pytest_gpuaccel.dispatch.workers.dask_worker import NAME, DaskTaskLedger
from pytest_gpuaccel.dispatch.workers.patching import patch, patch_coroutine
from pytest_gpuaccel.dispatch.workers.submissions import needs_propagation
from pytest_gpuaccel.dispatch.workers.worker_config import WorkerConfig, launch_context

# Enough to reach the caller of `submit` from where its graph is sent.
_FRAMES_TO_CALLER = 10

_connections: WeakKeyDictionary[Any, ClusterConnection] = WeakKeyDictionary()
_lock = threading.RLock()


def patch_client() -> None:
    """Patch the methods with which a client starts, sends work and closes."""
    client = sys.modules["distributed"].Client
    patch(client, "_send_to_scheduler", _send)
    # Not as the graph is sent, which is under a lock that the event loop takes too.
    patch(client, "_graph_to_futures", _connect_first)
    # A coroutine cannot wait for the connection, and XGBoost and dask-ml submit from one.
    patch(client, "sync", _connect_first)
    patch(client, "run", _run_function)
    patch(client, "run_on_scheduler", _run_function)
    patch_coroutine(client, "_start", _start)
    patch_coroutine(client, "_close", _close)


def _connection_of(client: Any) -> ClusterConnection:
    return _connections.get(client) or _connections.setdefault(
        client, ClusterConnection(f"{NAME}-{client.id}")
    )


def _connect(client: Any) -> None:
    """Connect before the first work is sent, if this thread can wait."""
    connection = _connections.get(client)
    if (connection and not connection.problem) or client.status != "running" or client.asynchronous:
        return
    with _lock:
        if client not in _connections and needs_propagation(context.current()):
            client.sync(_connection_of(client).connect, client)


def _connect_first(
    method: Callable[..., Any], client: object, /, *args: object, **kwargs: object
) -> Any:
    __tracebackhide__ = True
    _connect(client)
    return method(client, *args, **kwargs)


async def _start(start: Callable[..., Any], client: Any, *args: Any, **kwargs: Any) -> Any:
    """Connect an asynchronous client as it starts, since its `submit` cannot wait for that."""
    result = await start(client, *args, **kwargs)
    if client._asynchronous and client not in _connections:
        await _connection_of(client).connect(client)
    return result


async def _close(close: Callable[..., Any], client: Any, *args: Any, **kwargs: Any) -> Any:
    if client.status != "closed" and (connection := _connections.pop(client, None)):
        client.status = "closing"  # as `close` would have by now, so that nothing connects anew
        await connection.flush(client)
        connection.close()
    return await close(client, *args, **kwargs)


def _send(send: Callable[..., None], client: object, message: dict[str, Any]) -> None:
    __tracebackhide__ = True
    if message.get("op") == "update-graph":
        if needs_propagation(launch := launch_context()) and not _is_sent_by_joblib():
            task_config = _task_config(client, launch, message)
            given = message["annotations"]
            annotations = type(given)({**given.data, NAME: task_config})
            message = {**message, "annotations": annotations}
    elif message.get("client") == "fire-and-forget" and client in _connections:
        for key in message["keys"]:
            # The callback holds the future until it is done, so a test's end can wait for it.
            sys.modules["distributed"].Future(key, client).add_done_callback(id)
    send(client, message)


def _run_function(
    run: Callable[..., Any], client: Any, function: Any, *args: Any, **kwargs: Any
) -> Any:
    __tracebackhide__ = True
    _connect(client)
    launch = launch_context()
    is_coroutine = sys.modules["distributed.utils"].iscoroutinefunction
    # Dask refuses the latter, which it would not do for the coroutine that we send.
    if needs_propagation(launch) and (kwargs.get("wait", True) or is_coroutine(function)):
        function = dask_by_value.relay_for(function, _task_config(client, launch, {}))
    return run(client, function, *args, **kwargs)


def _task_config(client: object, launch: Context, graph: dict[str, Any]) -> dict[str, Any]:
    outer = next(iter(context.scope_of(launch).ledgers), None)
    if isinstance(outer, DaskTaskLedger) and _is_same_cluster(outer.server, client):
        # What a task submits reports straight to the first client, as it may outlive the task.
        return outer.task_config | {"worker_config": json.dumps(WorkerConfig.of(launch))}
    submission = _connection_of(client).submission_for(launch, client)
    submission.expect(graph.get("keys", ()))
    submission.has_actors |= bool(graph.get("actors"))
    return submission.task_config()


def _is_same_cluster(server: object, client: Any) -> bool:
    address = getattr(getattr(server, "scheduler", server), "address", None)
    return address == getattr(client.scheduler, "address", "")


def _is_sent_by_joblib() -> bool:
    """Return whether joblib sends the graph, whose tasks then have their submissions already."""
    frames = islice(traceback.walk_stack(sys._getframe()), _FRAMES_TO_CALLER)
    return any(frame.f_globals.get("__name__") == "joblib._dask" for frame, _ in frames)
