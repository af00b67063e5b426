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
from pytest_gpuaccel.dispatch.workers import dask_by_value, submissions, task_logs
from pytest_gpuaccel.dispatch.workers.submissions import Submission
from pytest_gpuaccel.results import serialization
from pytest_gpuaccel.results.records import Ledger

_UNRECORDED = "a Dask worker has imported scikit-learn, and lacks pytest-gpuaccel: install it there"
_ECHO_SECONDS = 0.1
_MOST_SECONDS_TO_FLUSH = 5

_numbers = itertools.count(1)


class ClusterConnection:
    """It must not hold its client, which closes when the user lets go of it."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        # Why the workers cannot be followed, until `connect` has succeeded.
        self.problem: str | None = "its client was first used inside its own event loop"
        self._by_number: dict[int, DaskSubmission] = {}
        self._by_origin: dict[object, DaskSubmission] = {}
        # The runs of tasks that have begun a call and not ended, each with its submission's number.
        self.runs: dict[str, int | None] = {}
        self._echoes: dict[int, asyncio.Event] = {}

    async def connect(self, client: Any) -> None:
        try:
            client.subscribe_topic(self.topic, self._take)
            await client.register_plugin(dask_by_value.worker_plugin())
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

    def submission_for(self, launch: Context, client: Any) -> DaskSubmission:
        """One for each line that submits, however many tasks it sends."""
        submission = DaskSubmission(launch, self, client)
        if submission.ledgers:
            task_logs.note_outgoing_work(submission.ledgers)
            submission = self._by_origin.setdefault(submission.origin, submission)
            self._by_number[submission.number] = submission
            submissions.add(submission)
        return submission

    def forget(self, submission: DaskSubmission) -> None:
        self._by_origin.pop(submission.origin, None)
        self._by_number.pop(submission.number, None)
        submissions.discard(submission)

    def close(self) -> None:
        """The client has closed, so a task that is under way will never be heard from."""
        for submission in list(self._by_number.values()):
            submission.give_up()
            self.forget(submission)
        if self.runs:
            submissions.add_late(Ledger(lost=[f"{task_logs.NO_REPLY} (started before this test)"]))

    def _take(self, event: tuple[float, dict[str, Any]]) -> None:
        message = event[1]
        submission = self._by_number.get(message["to"])
        deliver = submission.absorb if submission else submissions.add_late
        if message["event"] == "echo" and message["to"] in self._echoes:
            self._echoes[message["to"]].set()
        elif message["event"] == "began":
            self.runs[message["run"]] = message["to"]
        elif message["event"] == "ended":
            deliver(serialization.load_workers_ledger(json.loads(message["records"])))
            self.runs.pop(message["run"], None)
        elif message["event"] == "unrecorded":
            deliver(Ledger(lost=[_UNRECORDED]))


class DaskSubmission(Submission):
    """What one line has sent to a cluster."""

    def __init__(self, launch: Context, connection: ClusterConnection, client: Any) -> None:
        super().__init__(launch)
        self.number = next(_numbers)
        self.origin = (json.dumps(self.worker_config), self.ledgers, id(launch.enclosing))
        self.has_actors = False
        self._connection = connection
        self._client = weakref.ref(client)
        self._keys: set[Any] = set()

    def task_config(self) -> dict[str, Any]:
        """For the tasks to carry. With no topic, they are dispatched and send nothing back."""
        topic = self._connection.topic if self.ledgers else None
        return {"topic": topic, "to": self.number, "worker_config": self.origin[0]}

    def expect(self, keys: Iterable[Any]) -> None:
        self._keys.update(keys)
        if self._connection.problem:
            self._note_loss(f"a Dask cluster could not be followed: {self._connection.problem}")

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
            self._connection.runs.pop(run, None)
            self._note_loss(task_logs.NO_REPLY)
        if not self.has_actors:
            self._connection.forget(self)

    def _unfinished(self) -> list[str]:
        return [
            run for run, number in self._connection.runs.copy().items() if number == self.number
        ]

    def _flush(self) -> None:
        client = self._client()
        if client is not None and client.status == "running" and not client.asynchronous:
            with suppress(RuntimeError, TimeoutError):  # its event loop has stopped
                client.sync(
                    self._connection.flush, client, callback_timeout=2 * _MOST_SECONDS_TO_FLUSH
                )

    def _note_loss(self, explanation: str) -> None:
        self.absorb(Ledger(lost=[f"{explanation} (started at {self.worker_config.site})"]))
