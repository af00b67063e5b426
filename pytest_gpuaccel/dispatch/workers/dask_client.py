"""Patches of Dask's `Client`, at the moment work is sent.

A graph is left as it is, with its keys, and gains an annotation that holds its orders. That covers
`submit`, `map`, `compute`, `persist` and `get` alike.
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
from pytest_gpuaccel.dispatch.workers import dask_shipped
from pytest_gpuaccel.dispatch.workers.briefing import Briefing, launch_context
from pytest_gpuaccel.dispatch.workers.dask_link import Link
from pytest_gpuaccel.dispatch.workers.dask_worker import EventLedger
from pytest_gpuaccel.dispatch.workers.patching import patch, patch_coroutine
from pytest_gpuaccel.dispatch.workers.submissions import needs_carrying

# Enough to reach the caller of `submit` from where its graph is sent.
_FRAMES_TO_CALLER = 10

_links: WeakKeyDictionary[Any, Link] = WeakKeyDictionary()
_lock = threading.RLock()


def patch_client() -> None:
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


def _link_of(client: Any) -> Link:
    return _links.get(client) or _links.setdefault(client, Link(f"{dask_shipped.NAME}-{client.id}"))


def _connect(client: Any) -> None:
    """Before the first work is sent, if this thread can wait."""
    link = _links.get(client)
    if (link and not link.problem) or client.status != "running" or client.asynchronous:
        return
    with _lock:
        if client not in _links and needs_carrying(context.current()):
            client.sync(_link_of(client).connect, client)


def _connect_first(method: Callable[..., Any], client: Any, /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    _connect(client)
    return method(client, *args, **kwargs)


async def _start(start: Callable[..., Any], client: Any, *args: Any, **kwargs: Any) -> Any:
    """An asynchronous client's `submit` cannot wait for the connection, so it is made now."""
    result = await start(client, *args, **kwargs)
    if client._asynchronous and client not in _links:
        await _link_of(client).connect(client)
    return result


async def _close(close: Callable[..., Any], client: Any, *args: Any, **kwargs: Any) -> Any:
    if client.status != "closed" and (link := _links.pop(client, None)):
        client.status = "closing"  # as `close` would have by now, so that nothing connects anew
        await link.flush(client)
        link.close()
    return await close(client, *args, **kwargs)


def _send(send: Callable[..., None], client: Any, message: dict[str, Any]) -> None:
    __tracebackhide__ = True
    if message.get("op") == "update-graph":
        if needs_carrying(launch := launch_context()) and not _is_sent_by_joblib():
            orders = _orders(client, launch, message)
            given = message["annotations"]
            annotations = type(given)({**given.data, dask_shipped.NAME: orders})
            message = {**message, "annotations": annotations}
    elif message.get("client") == "fire-and-forget" and client in _links:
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
    if needs_carrying(launch) and (kwargs.get("wait", True) or is_coroutine(function)):
        function = dask_shipped.relay_for(function, _orders(client, launch, {}))
    return run(client, function, *args, **kwargs)


def _orders(client: Any, launch: Context, graph: dict[str, Any]) -> dict[str, Any]:
    outer = next(iter(context.scope_of(launch).ledgers), None)
    if isinstance(outer, EventLedger) and _is_same_cluster(outer.server, client):
        # What a task submits reports straight to the first client, as it may outlive the task.
        return outer.orders | {"briefing": json.dumps(Briefing.of(launch))}
    work = _link_of(client).work_for(launch, client)
    work.expect(graph.get("keys", ()))
    work.has_actors |= bool(graph.get("actors"))
    return work.orders()


def _is_same_cluster(server: Any, client: Any) -> bool:
    address = getattr(getattr(server, "scheduler", server), "address", None)
    return address == getattr(client.scheduler, "address", "")


def _is_sent_by_joblib() -> bool:
    """Its tasks have their tickets."""
    frames = islice(traceback.walk_stack(sys._getframe()), _FRAMES_TO_CALLER)
    return any(frame.f_globals.get("__name__") == "joblib._dask" for frame, _ in frames)
