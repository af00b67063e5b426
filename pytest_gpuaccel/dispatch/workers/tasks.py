"""Runs a pool's task in the context of its submission, in this process or another.

From another process the records return with the result: unpickling a `_Reply` delivers them and
yields the bare value. So no pool has to unwrap anything, and no shared disk is needed. Only where a
reply is missing is the task's log read.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_gpuaccel.dispatch import context, nesting, wrapping
from pytest_gpuaccel.dispatch.context import Context
from pytest_gpuaccel.dispatch.workers import children, scratch, submissions, task_logs
from pytest_gpuaccel.dispatch.workers.submissions import Submission, this_process
from pytest_gpuaccel.dispatch.workers.worker_config import WorkerConfig, next_worker_index
from pytest_gpuaccel.results import serialization
from pytest_gpuaccel.results.records import Ledger

# The process that sent a copy of a submission, and that copy's worker index.
_Address = tuple[str, int]

# Submissions of which a copy has left this process and not yet replied.
_awaited: dict[_Address, PoolSubmission] = {}


def came_with_records(error: BaseException) -> bool:
    """Return whether a worker's task raised this, and its reply survived the pickling."""
    return hasattr(error, "_gpuaccel")


def _run_in(
    inside: Context, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    __tracebackhide__ = True
    with context.entered(inside):
        value = function(*args, **kwargs)
    # A search's task turns every exception into a score of NaN.
    if inside.enclosing and inside.enclosing.holds_steps and inside.enclosing.policy_error:
        raise inside.enclosing.policy_error
    return value


class PoolSubmission(Submission):
    """The context of one submission to a pool, shared by its tasks."""

    # Whether the workers are on this machine, so that a task with no log has made no call.
    is_local = True

    def __init__(self, launch: Context) -> None:
        super().__init__(launch)
        # The copies that have left, and the log of each that owes a reply.
        self._sent: set[_Address] = set()
        self._logs: dict[_Address, Path | None] = {}
        self._has_ended: Callable[[], bool] | None = None

    def run(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """Call a task's function in this process."""
        __tracebackhide__ = True
        return _run_in(self.context, function, args, kwargs)

    def expect_replies(self, has_ended: Callable[[], bool] | None = None) -> None:
        """Track tasks that are still queued. Without `has_ended`, the caller must call `close`."""
        self._has_ended = has_ended
        # Now, since the scope or the enclosing call may have ended when the task is pickled.
        self.worker_config = self.worker_config
        if self.ledgers:
            submissions.add(self)

    def poll(self) -> None:
        if self._has_ended and self._has_ended():
            self.close()

    def give_up(self) -> None:
        """Read the logs that exist. A task with no call so far may yet count for a later test."""
        self._recover(self._with_logs(), abandoned=False)

    def close(self, *, abandoned: bool = False) -> None:
        """Expect no more replies. A task that was `abandoned` part of the way is no loss."""
        if self._sent:
            self._recover(list(self._logs), abandoned=abandoned)
            for address in self._sent.copy():
                _awaited.pop(address, None)
        submissions.discard(self)

    def has_raised(self) -> bool:
        """Return whether a task raised an exception that lost its reply in the pickling."""
        return any(task_logs.read(log).raised for log in self._logs.copy().values())

    def receive(self, address: _Address, records: Ledger) -> None:
        """Take in the records of a copy's reply."""
        self._sent.discard(address)
        if log := self._logs.pop(address, None):
            task_logs.remove(log)
        self.merge_from(records)

    def mark_local(self, address: _Address) -> None:
        """Note that the copy was unpickled in this process, and so records here directly."""
        self._logs.pop(address, None)

    def _with_logs(self) -> list[_Address]:
        logs = self._logs.copy().items()
        return [address for address, log in logs if not (self.is_local and task_logs.is_blank(log))]

    def _recover(self, addresses: list[_Address], *, abandoned: bool) -> None:
        for address in addresses:
            if _awaited.pop(address, None) is None:
                continue  # its reply has just come
            log = task_logs.recover(self._logs.pop(address, None))
            is_lost = log.unfinished if self.is_local or log.exists else True
            if is_lost and not abandoned:
                log.records.note_loss(
                    f"{task_logs.NO_REPLY} (started at {self.worker_config.site})"
                )
            self.merge_from(log.records)

    def __reduce__(self) -> tuple[Any, ...]:
        address = this_process(), next_worker_index()
        log = None
        if self.ledgers:
            log = self._logs[address] = task_logs.assign(self.ledgers, address[1])
            self._sent.add(address)
            _awaited[address] = self
            submissions.add(self)
        elif self.context.enclosing:
            # No record will come back, and the worker's own policy judges its calls.
            self.context.enclosing.inner_counted = True
        return _unpickle_submission, (
            address,
            self.worker_config,
            bool(self.ledgers),
            log and str(log),
        )


class Task:
    """A task's function, wrapped so that it runs in the context of its submission."""

    def __init__(self, function: Callable[..., Any], submission: PoolSubmission) -> None:
        # Unpickled first, so that a method is wrapped before `function` is bound to it.
        self._submission = submission
        self._function = function
        # Dask names its tasks by this.
        self.__name__ = getattr(function, "__name__", type(function).__name__)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        __tracebackhide__ = True
        return self._submission.run(self._function, args, kwargs)


class _RemoteSubmission:
    """A submission in another process. The tasks of one batch share it, and it replies for all."""

    def __init__(
        self, address: _Address, worker_config: WorkerConfig, replies: bool, log: str | None
    ) -> None:
        self._arguments = address, worker_config, replies, log
        self._ledger = task_logs.TaskLogLedger(log)
        if log:
            scratch.nest_in(Path(log).parent)
        worker_config.prepare()

    def run(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        address, worker_config, replies, _ = self._arguments
        inside = worker_config.context(self._ledger, worker_index=address[1])
        if worker_config.origin:
            wrapping.wrap_recent()
        if worker_config.in_container:
            nesting.wrap_steps_among([*args, *kwargs.values()])
        raised = True
        try:
            value = _run_in(inside, function, args, kwargs)
            raised = False
        except BaseException as error:
            if replies:
                with suppress(AttributeError):
                    error._gpuaccel = _Reply(address, self._ledger, None)  # type: ignore[attr-defined]
            raise
        finally:
            children.collect(self._ledger)
            submissions.poll()
            self._ledger.end_task(raised=raised)
        return _Reply(address, self._ledger, value) if replies else value

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_submission, self._arguments


class _Reply:
    def __init__(self, address: _Address, ledger: Ledger, value: object) -> None:
        self._address = address
        self._ledger = ledger
        self._value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_reply, (
            self._address,
            serialization.dump_workers_ledger(self._ledger),
            self._value,
        )


def _unpickle_submission(
    address: _Address, worker_config: WorkerConfig, replies: bool, log: str | None
) -> PoolSubmission | _RemoteSubmission:
    if address[0] != this_process():
        return _RemoteSubmission(address, worker_config, replies, log)
    # Dask pickles tasks even for a scheduler, or workers, that are threads of this process.
    if submission := _awaited.get(address):
        submission.mark_local(address)
    return submission or _RemoteSubmission(address, worker_config, False, None)


def _unpickle_reply(address: _Address, records: serialization.JsonDict, value: object) -> Any:
    if address[0] != this_process():  # a stop on the way, such as a worker's spill file
        return _Reply(address, serialization.load_workers_ledger(records), value)
    if submission := _awaited.pop(address, None):
        submission.receive(address, serialization.load_workers_ledger(records))
    return value
