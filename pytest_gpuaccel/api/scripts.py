"""Records a whole program, as if it were one test."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from pytest_gpuaccel.dispatch import context, logs, sites, startup, timeline
from pytest_gpuaccel.dispatch.context import Scope
from pytest_gpuaccel.dispatch.dispatcher import resolve_mode, with_verification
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
) -> tuple[int, RunResults]:
    """Call `run`, and return its exit code and the results.

    `run` is given a set, to which it adds the files that are the user's wherever they lie.
    """
    check_packages(Path.cwd(), settings.source, "--source")
    origin = resolve_mode(settings.mode, settings.backend)
    dispatcher = startup.create_dispatcher(
        with_verification(origin, "--verify") if settings.verify else origin,
        Path.cwd(),
        settings.source,
    )
    instruments = Instruments.for_reports(dispatcher, settings, kernels=kernels)
    logs.choose_level(log_level)
    ledger = Ledger()
    scope = Scope(dispatcher, (ledger, *instruments.ledgers))
    context.process.installed = Scope(dispatcher)  # for its `atexit` handlers, which run after this
    with (
        instruments.switched_on(),
        context.test_scope(scope),
        timeline.marked("script", name, scope),
        instruments.following_thread(),
    ):
        ledger.wall.start(dispatcher.clock)
        exit_code = run(sites.claimed_files)
        gather_records(ledger)
        ledger.wall.stop()
    ledger.closed = True

    selection = Selection(settings.only, settings.allow)
    own_gate = Gate(settings.min_pct, settings.metric, selection, needs_calls=False)
    return exit_code, RunResults(
        dispatcher.origin,
        Gate(settings.fail_under, settings.metric, selection),
        settings.report_only,
        {name: TestResult(name, own_gate, Ledger.merged([ledger]), judged=not exit_code)},
        startup_seconds=dispatcher.backend.startup_seconds,
        compile_seconds=dispatcher.backend.compile_seconds,
        sources=dispatcher.sites.sources(record.site for record in ledger if record.reason),
        incomplete=f"the script exited with code {exit_code}" if exit_code else None,
        detail=instruments.take(),
    )
