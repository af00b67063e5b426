"""Tracks what a Dask client has submitted, and receives its workers' events."""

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
_MAX_SECONDS_TO_FLUSH = 5

_numbers = itertools.count(1)


class ClusterConnection:
    """One client's subscription. It must not hold the client, which closes when it is let go."""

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
        """Subscribe to the workers' events, and register the worker plugin."""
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
        echoed = self._echoes[number] = asyncio.Event()
        message = {"event": "echo", "to": number}
        with suppress(OSError):  # which a timeout is too
            async with asyncio.timeout(_MAX_SECONDS_TO_FLUSH):
                while not echoed.is_set():  # the first can overtake the subscription
                    await client.scheduler.log_event(topic=self.topic, msg=message)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(echoed.wait(), _ECHO_SECONDS)
        del self._echoes[number]

    def submission_for(self, launch: Context, client: Any) -> DaskSubmission:
        """Return the submission of the line that is submitting, however many tasks it sends."""
        submission = DaskSubmission(launch, self, client)
        if submission.ledgers:
            task_logs.note_outgoing_work(submission.ledgers)
            submission = self._by_origin.setdefault(submission.origin, submission)
            self._by_number[submission.number] = submission
            submissions.add(submission)
        return submission

    def forget(self, submission: DaskSubmission) -> None:
        """Stop tracking the submission."""
        self._by_origin.pop(submission.origin, None)
        self._by_number.pop(submission.number, None)
        submissions.discard(submission)

    def close(self) -> None:
        """Note the loss of each task under way, whose records a closed client cannot receive."""
        for submission in list(self._by_number.values()):
            submission.give_up()
            self.forget(submission)
        if self.runs:
            submissions.add_late(Ledger(lost=[f"{task_logs.NO_REPLY} (started before this test)"]))

    def _take(self, event: tuple[float, dict[str, Any]]) -> None:
        message = event[1]
        submission = self._by_number.get(message["to"])
        deliver = submission.merge_from if submission else submissions.add_late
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
    """The tasks that one line has sent to a cluster."""

    def __init__(self, launch: Context, connection: ClusterConnection, client: Any) -> None:
        super().__init__(launch)
        self.number = next(_numbers)
        self.origin = (json.dumps(self.worker_config), self.ledgers, id(launch.enclosing))
        self.has_actors = False
        self._connection = connection
        self._client = weakref.ref(client)
        self._keys: set[Any] = set()

    def task_config(self) -> dict[str, Any]:
        """Return the tasks' annotation.

        With no topic, they are dispatched and send nothing back.
        """
        topic = self._connection.topic if self.ledgers else None
        return {"topic": topic, "to": self.number, "worker_config": self.origin[0]}

    def expect(self, keys: Iterable[Any]) -> None:
        """Note the keys of the tasks that are being sent."""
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
                    self._connection.flush, client, callback_timeout=2 * _MAX_SECONDS_TO_FLUSH
                )

    def _note_loss(self, explanation: str) -> None:
        self.merge_from(Ledger(lost=[f"{explanation} (started at {self.worker_config.site})"]))
