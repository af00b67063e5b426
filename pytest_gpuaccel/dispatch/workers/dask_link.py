"""A Dask client's line to its workers: the orders that go out, and the events that come back."""

from __future__ import annotations

import asyncio
import itertools
import json
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pytest_gpuaccel.dispatch.context import Context
from pytest_gpuaccel.dispatch.workers import dask_shipped, submissions, task_logs
from pytest_gpuaccel.dispatch.workers.submissions import Submission
from pytest_gpuaccel.results import plain
from pytest_gpuaccel.results.records import Ledger

_UNRECORDED = "a Dask worker has imported scikit-learn, and lacks pytest-gpuaccel: install it there"
_ECHO_SECONDS = 0.1
_MOST_SECONDS_TO_FLUSH = 5

_numbers = itertools.count(1)


class Link:
    """It must not hold its client, which closes when the user lets go of it."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        # Why the workers cannot be followed, until `connect` has succeeded.
        self.problem: str | None = "its client was first used inside its own event loop"
        self._by_number: dict[int, ClusterWork] = {}
        self._by_origin: dict[object, ClusterWork] = {}
        # The runs of tasks that have begun a call and not ended, each with its submission's number.
        self.runs: dict[str, int | None] = {}
        self._echoes: dict[int, asyncio.Event] = {}

    async def connect(self, client: Any) -> None:
        try:
            client.subscribe_topic(self.topic, self._take)
            await client.register_plugin(dask_shipped.worker_plugin())
            await self.flush(client)
            self.problem = None
        except Exception as error:  # the user's own calls will say what is wrong with the cluster
            self.problem = repr(error)

    async def flush(self, client: Any) -> None:
        """Wait for every event that the scheduler has had so far, by sending one after them."""
        if client.scheduler_comm is None or client.scheduler_comm.closed():
            return
        number = next(_numbers)
        heard = self._echoes[number] = asyncio.Event()
        message = {"event": "echo", "to": number}
        with suppress(OSError):  # which a timeout is too
            async with asyncio.timeout(_MOST_SECONDS_TO_FLUSH):
                while not heard.is_set():  # the first can overtake the subscription
                    await client.scheduler.log_event(topic=self.topic, msg=message)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(heard.wait(), _ECHO_SECONDS)
        del self._echoes[number]

    def work_for(self, launch: Context, client: Any) -> ClusterWork:
        """One for each line that submits, however many tasks it sends."""
        work = ClusterWork(launch, self, client)
        if work.ledgers:
            task_logs.note_handover(work.ledgers)
            work = self._by_origin.setdefault(work.origin, work)
            self._by_number[work.number] = work
            submissions.add(work)
        return work

    def forget(self, work: ClusterWork) -> None:
        self._by_origin.pop(work.origin, None)
        self._by_number.pop(work.number, None)
        submissions.discard(work)

    def close(self) -> None:
        """The client has closed, so a task that is under way will never be heard from."""
        for work in list(self._by_number.values()):
            work.give_up()
            self.forget(work)
        if self.runs:
            submissions.add_late(Ledger(lost=[f"{task_logs.NO_REPLY} (started before this test)"]))

    def _take(self, event: tuple[float, dict[str, Any]]) -> None:
        message = event[1]
        work = self._by_number.get(message["to"])
        deliver = work.absorb if work else submissions.add_late
        if message["event"] == "echo" and message["to"] in self._echoes:
            self._echoes[message["to"]].set()
        elif message["event"] == "began":
            self.runs[message["run"]] = message["to"]
        elif message["event"] == "ended":
            deliver(plain.load_workers_ledger(json.loads(message["records"])))
            self.runs.pop(message["run"], None)
        elif message["event"] == "unrecorded":
            deliver(Ledger(lost=[_UNRECORDED]))


class ClusterWork(Submission):
    """What one line has sent to a cluster."""

    def __init__(self, launch: Context, link: Link, client: Any) -> None:
        super().__init__(launch)
        self.number = next(_numbers)
        self.origin = (json.dumps(self.briefing), self.ledgers, id(launch.enclosing))
        self.has_actors = False
        self._link = link
        self._client = weakref.ref(client)
        self._keys: set[Any] = set()

    def orders(self) -> dict[str, Any]:
        """For the tasks to carry. With no topic, they are dispatched and send nothing back."""
        topic = self._link.topic if self.ledgers else None
        return {"topic": topic, "to": self.number, "briefing": self.origin[0]}

    def expect(self, keys: Iterable[Any]) -> None:
        self._keys.update(keys)
        if self._link.problem:
            self._note_loss(f"a Dask cluster could not be followed: {self._link.problem}")

    def poll(self) -> None:
        if (
            self.has_actors
        ):  # whose results do not pass the scheduler, and can overtake their events
            self._flush()

    def is_pending(self) -> bool:
        client = self._client()
        if client is None or client.status != "running" or client.asynchronous:
            return False  # no event could arrive while we wait
        states = {key: client.futures.get(key) for key in self._keys.copy()}
        self._keys -= {key for key, state in states.items() if not state or state.done()}
        if not self._keys:
            self._flush()
        return bool(self._keys or self._unfinished())

    def give_up(self) -> None:
        for run in self._unfinished():
            self._link.runs.pop(run, None)
            self._note_loss(task_logs.NO_REPLY)
        if not self.has_actors:
            self._link.forget(self)

    def _unfinished(self) -> list[str]:
        return [run for run, number in self._link.runs.copy().items() if number == self.number]

    def _flush(self) -> None:
        client = self._client()
        if client is not None and client.status == "running" and not client.asynchronous:
            with suppress(RuntimeError, TimeoutError):  # its event loop has stopped
                client.sync(self._link.flush, client, callback_timeout=2 * _MOST_SECONDS_TO_FLUSH)

    def _note_loss(self, explanation: str) -> None:
        self.absorb(Ledger(lost=[f"{explanation} (started at {self.briefing.site})"]))
