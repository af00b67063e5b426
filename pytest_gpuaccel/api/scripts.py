"""Records a whole program, as if it were one test."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from pytest_gpuaccel.api.installation import switch_on
from pytest_gpuaccel.clock import now
from pytest_gpuaccel.dispatch import context, logs, sites, startup, timeline
from pytest_gpuaccel.dispatch.context import Scope
from pytest_gpuaccel.dispatch.dispatcher import resolve_mode, with_repeats
from pytest_gpuaccel.dispatch.policy import Policy
from pytest_gpuaccel.dispatch.sources import check_packages
from pytest_gpuaccel.dispatch.workers.gathering import gather_records
from pytest_gpuaccel.profiling.instruments import Instruments
from pytest_gpuaccel.results.gates import Gate
from pytest_gpuaccel.results.patterns import Selection
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.run import RunResults, TestResult
from pytest_gpuaccel.settings import Settings


def record_script(
    name: str,
    run: Callable[[set[str]], int],
    settings: Settings,
    log_level: int | None,
    kernels: bool,
    policy: Policy,
    on_sigterm: Callable[[RunResults], object],
    launch: tuple[float, float],
) -> tuple[int, RunResults]:
    """Call `run`, and return its exit code and the results.

    `run` is given a set, to which it adds the files that are the user's wherever they lie. On
    SIGTERM, if there are reports, `on_sigterm` gets the results so far. `launch` is when the
    import of scikit-learn began and ended.
    """
    check_packages(Path.cwd(), settings.source, "--source")
    # Nsight sets this. Its ranges need the GPU from the first line on.
    may_fork = "NVTX_INJECTION64_PATH" not in os.environ
    origin = resolve_mode(settings.mode, settings.backend, may_fork=may_fork)
    dispatcher = startup.create_dispatcher(
        with_repeats(origin, settings, "--"), Path.cwd(), settings.source
    )
    instruments = Instruments.for_reports(dispatcher, settings, kernels=kernels)
    logs.choose_level(log_level)
    ledger = Ledger()
    scope = Scope(dispatcher, (ledger, *instruments.ledgers))
    context.process.commands_policy = None if policy.action is None else policy
    switch_on(dispatcher, policy)  # also for its `atexit` handlers, which run after this
    selection = Selection(settings.only, settings.allow)
    own_gate = Gate(settings.min_pct, settings.metric, selection, needs_calls=False)

    # Our own imports, and trying the GPU in another process, are start-up too.
    set_up_seconds = now() - launch[1] - dispatcher.backend.startup_seconds
    set_up_seconds = max(set_up_seconds, 0.0) * dispatcher.runs_on_gpu

    def results(incomplete: str | None) -> RunResults:
        return RunResults(
            dispatcher.origin,
            Gate(settings.fail_under, settings.metric, selection),
            settings.report_only,
            {name: TestResult(name, own_gate, Ledger.merged([ledger]), judged=not incomplete)},
            startup_seconds=dispatcher.backend.startup_seconds + set_up_seconds,
            import_seconds=launch[1] - launch[0],
            compile_seconds=dispatcher.backend.compile_seconds,
            sources=dispatcher.sites.sources(record.site for record in ledger if record.reason),
            incomplete=incomplete,
            detail=instruments.take(),
        )

    def report_so_far() -> None:
        gather_records(ledger, work_may_go_on=True)
        on_sigterm(results("the script was ended by SIGTERM"))

    with (
        instruments.switched_on(),
        context.test_scope(scope),
        timeline.marked("script", name, scope),
        instruments.following_thread(),
        _before_sigterm(report_so_far) if settings.reports else nullcontext(),
    ):
        ledger.wall.start(dispatcher.clock)
        exit_code = run(sites.claimed_files)
        gather_records(ledger)
        ledger.wall.stop()
    ledger.closed = True
    return exit_code, results(f"the script exited with code {exit_code}" if exit_code else None)


@contextmanager
def _before_sigterm(action: Callable[[], object]) -> Iterator[None]:
    """Act first, and then die of the signal, which the script must not be able to swallow."""

    def handle(number: int, frame: object) -> None:
        if signal.getsignal(number) is not handle:
            return  # the script's own handler calls the one before it, which did nothing
        restore()
        try:
            action()
        finally:
            signal.raise_signal(number)

    def restore() -> None:
        if signal.getsignal(signal.SIGTERM) is handle:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, handle)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=restore)
    try:
        yield
    finally:
        restore()
