"""Holds whether dispatch is on here and now, where records go, and which call is under way.

Tests run one at a time, so their scope is the whole process's, and a long-lived thread counts for
the test now running. Profiles and calls belong to a thread or task, and follow the work it starts.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_gpuaccel.dispatch.cpu_timing import CallsInTurn
from pytest_gpuaccel.dispatch.dispatcher import Dispatcher
from pytest_gpuaccel.dispatch.policy import Policy, unpack
from pytest_gpuaccel.engine.known_vectors import KnownVectors
from pytest_gpuaccel.engine.model_selection import Folds, FrameFolds, FrameRows
from pytest_gpuaccel.engine.residency import Residents, Uploaded
from pytest_gpuaccel.results.records import Ledger, RegionPath
from pytest_gpuaccel.results.totals import Totals


class Scope(NamedTuple):
    """The dispatcher in force, and the ledgers that get its records."""

    # None switches dispatch off.
    dispatcher: Dispatcher | None
    ledgers: tuple[Ledger, ...] = ()


OFF = Scope(None)


@dataclass(slots=True, eq=False)
class ProfileScope:
    """An open `profile()`. It adds ledgers, and hides nothing from those around it."""

    dispatcher: Dispatcher
    ledgers: tuple[Ledger, ...]
    outer: ProfileScope | None
    open: bool = True


class StepInfo(NamedTuple):
    """The name of a call's step in the pipelines around it, and the steps that it holds."""

    step: str
    # Each step's name, its class's name, and its parameters as text.
    steps: Sequence[Sequence[str]]


class Library(NamedTuple):
    """The code that implements a call. What that code calls inside it is part of it."""

    # Beside scikit-learn itself.
    packages: Sequence[str] = ()
    # Those of scikit-learn's classes that the estimator descends from, by name.
    classes: Sequence[str] = ()
    # Where an extension handles the call, only the calls that it would handle are part of it.
    extension: str = ""


class CallState:
    """What the calls inside a call need to know of it, and what they tell it."""

    def __init__(
        self,
        estimator_id: int,
        site: str,
        is_container: bool,
        holds_steps: bool,
        library: Library | None,
        outer: CallState | None,
    ) -> None:
        self.estimator_id = estimator_id
        self.site = site
        self.is_container = is_container
        # Whether it was given estimators, so that steps of any class count inside it.
        self.holds_steps = holds_steps
        # None where every call inside it counts.
        self.library = library
        self.outer = outer

    # The rest are class defaults, since every call makes one of these and few change them.

    # While the call is open in this process.
    estimator: Any = None
    # In a worker, what stands in for `outer` and `estimator`.
    step_info: StepInfo | None = None
    open: bool = True
    # Set while it is repeated, or while another package computes it with whatever helpers.
    hides_all: bool = False
    # Whether the method of one of scikit-learn's plain estimators has run on the same object.
    reached_sklearn: bool = False
    # Whether a container's result may stay on the device.
    keeps_output: bool = False
    # The device's copy of a container's `X`, for the calls that it gives the same array.
    uploaded: Uploaded | None = None
    # In a search or a driver, whose folds and metrics can be the device's work.
    folds: Folds | None = None
    frame_folds: FrameFolds | None = None
    scores_on_device: bool = False
    # The rows that a ColumnTransformer is to work on, while it is given the whole frame.
    frame_rows: FrameRows | None = None
    # The search's own, which the containers inside it share.
    known_vectors: KnownVectors | None = None
    # What the calls inside have left on the device. Containers in containers share one.
    residents: Residents | None = None
    # Where the calls are timed, those that it makes one by one in spite of `n_jobs`.
    in_turn: CallsInTurn | None = None
    # What the policy has raised, for this call or for one inside it.
    policy_error: Exception | None = None
    inner_counted: bool = False
    inner_raised: bool = False
    # Time that is not this call's own: that of inner calls, and the next field's own part.
    inner_seconds: float = 0.0
    # Time in it and in its inner calls that went on starting the GPU, compiling or repeating.
    untimed_seconds: float = 0.0

    def note_resident(self, value: object) -> None:
        """Take note of data on the device, which must be freed even if the call raises."""
        if self.residents is not None:
            self.residents.add(value)

    @contextmanager
    def without(self, untimed_seconds: Callable[[], float]) -> Iterator[None]:
        """Leave out of the call's time whatever this clock gains during a block."""
        before = untimed_seconds()
        try:
            yield
        finally:
            untimed = untimed_seconds() - before
            self.inner_seconds += untimed
            self.untimed_seconds += untimed

    def account_for(self, records: Ledger) -> None:
        """Take note of the calls that a worker process made inside this one."""
        for record in records:
            self.inner_counted |= record.target in ("gpu", "cpu")
            self.inner_raised |= record.target == "raised"
            self.inner_seconds += record.seconds


class Context(NamedTuple):
    """What one thread or task knows of the profiles, regions and calls around it."""

    # The scope in which a task was submitted, which it keeps until that scope is closed.
    pinned: Scope | None = None
    profile: ProfileScope | None = None
    enclosing: CallState | None = None
    # The user's line that started this thread or task, if there is one inside `enclosing`.
    launch_site: str | None = None
    region: RegionPath = ()
    # Whether that was code outside `enclosing`'s library, such as a callback of the user's.
    launched_from_outside: bool = False


@dataclass(slots=True)
class _ProcessScopes:
    """The scopes of the whole process. The first that is set applies."""

    test: Scope | None = None
    # In a child process: that of the test or profile that started it.
    inherited: Scope | None = None
    installed: Scope = OFF
    # From `install()`. They cover every call that is dispatched, under a test or a profile too.
    policy: Policy | None = None
    totals: Totals | None = None
    # From `gpuaccel run --on-fallback`, which an `install()` that names no action must not undo.
    commands_policy: Policy | None = None
    root_context: Context = Context()  # noqa: RUF009  (a tuple)
    # Sets a scope at the first call that finds none, for a recording that must not start sooner.
    at_first_call: Callable[[], None] | None = None


process = _ProcessScopes()
variable: ContextVar[Context] = ContextVar("gpuaccel")
THREAD_ATTRIBUTE = "_gpuaccel_context"


def _restart_totals() -> None:
    """A fork counts only its own calls."""
    if process.totals is not None:
        process.totals = Totals(process.totals.origin)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_totals)


def policy_for(dispatcher: Dispatcher) -> Policy | None:
    """Return the policy of the process that sent this one its work, or else its own."""
    packed = dispatcher.parents_policy
    return unpack(packed, process.policy) if packed else process.policy


def start_if_waiting() -> None:
    """Start a recording that was waiting for the first call."""
    start, process.at_first_call = process.at_first_call, None
    if start:
        start()


def current() -> Context:
    """Return the context of this task or thread."""
    return variable.get(None) or getattr(
        threading.current_thread(), THREAD_ATTRIBUTE, process.root_context
    )


def base_scope(context: Context) -> Scope:
    """Return the scope that applies, without any open profiles."""
    pinned = context.pinned
    if pinned and not (pinned.ledgers and pinned.ledgers[0].closed):
        return pinned
    return process.test or process.inherited or process.installed


def scope_of(context: Context) -> Scope:
    """Return the scope that applies, with the ledgers of the open profiles."""
    scope = base_scope(context)
    profile = context.profile
    while profile is not None:
        if profile.open:
            # Whoever records already has chosen the dispatcher; `profile()` checks that it agrees.
            dispatcher = scope.dispatcher if scope.ledgers else profile.dispatcher
            scope = Scope(dispatcher, scope.ledgers + profile.ledgers)
        profile = profile.outer
    return scope


@contextmanager
def entered(context: Context) -> Iterator[None]:
    """Make this the current context for a block."""
    token = variable.set(context)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def test_scope(scope: Scope | None) -> Iterator[None]:
    """Make this the whole process's scope for a block. None leaves the choice to `install()`."""
    outer, process.test = process.test, scope
    try:
        yield
    finally:
        process.test = outer
