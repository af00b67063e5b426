"""Run a script or a module with scikit-learn on the GPU, and profile or gate it."""

from __future__ import annotations

import argparse
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from pytest_gpuaccel import settings
from pytest_gpuaccel.cli import console
from pytest_gpuaccel.cli.options import add_options, read_options
from pytest_gpuaccel.cli.program import Program
from pytest_gpuaccel.clock import now
from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.reports import baseline_file, files, kinds, wording
from pytest_gpuaccel.reports.baseline_file import Baseline
from pytest_gpuaccel.results.run import RunResults
from pytest_gpuaccel.settings import FULL_SUMMARY, LINES_ON_TERMINAL, Settings

_LEVEL_BY_VERBOSITY = (None, settings.LOG_LEVELS["info"], settings.LOG_LEVELS["debug"])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `gpuaccel run`."""
    # Or an argument meant for the script could be refused as an ambiguous short form of ours.
    parser.allow_abbrev = False
    parser.usage = "%(prog)s [OPTION...] (SCRIPT | -m MODULE) [ARGUMENT...]"
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    parser.add_argument("--profile", action="store_true", help="show each method and fallback")
    parser.add_argument("--line-profile", action="store_true", help="show each line's time")
    parser.add_argument("--kernels", action="store_true", help="show kernels (the cupti extra)")
    parser.add_argument("-v", action="count", default=0, help="log each call; -vv adds more")
    parser.add_argument(
        "--on-fallback",
        choices=settings.FALLBACK_ACTIONS,
        help="what to do at a fallback that --allow and --baseline do not accept",
    )
    add_options(parser, "run")
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(options: argparse.Namespace) -> int:
    """Run the program, and return its exit code or, if that is 0, the gates'."""
    command = options.command[options.command[:1] == ["--"] :]
    if not command:
        raise GpuAccelError("name a script, or a module after -m (see gpuaccel run --help)")
    given = _read(options)
    program = Program(command[0], command[1:], is_module=options.is_module)
    script = None if options.is_module else Path(program.name)
    files.check_outputs([path for _, path in given.reports], inputs=[given.baseline, script])
    baseline = baseline_file.checked(given)

    # Imported here, since the other commands start faster without scikit-learn.
    began = now()
    from pytest_gpuaccel.compat import releases  # noqa: F401  (first, to time scikit-learn's import)

    launch = began, now()
    from pytest_gpuaccel.api.scripts import record_script
    from pytest_gpuaccel.dispatch.acceptance import Acceptance
    from pytest_gpuaccel.dispatch.policy import Policy

    policy = Policy(options.on_fallback, Acceptance.of(given.allow, baseline))
    # The script may change folder, close its streams or fork.
    here, process = Path.cwd(), os.getpid()
    level = _LEVEL_BY_VERBOSITY[min(options.v, 2)]
    with console.own_stderr() as stream:

        def report(results: RunResults) -> bool:
            with suppress(AttributeError, OSError, RuntimeError, ValueError):
                sys.stdout.flush()  # so that the summary follows its output
            all_written = _report(results, given, baseline, here, stream)
            stream.flush()
            return all_written

        exit_code, results = record_script(
            program.name, program.run, given, level, options.kernels, policy, report, launch
        )
        if os.getpid() != process:
            return exit_code
        all_written = report(results)
    missed = results.failed() or (bool(results.missed_tests()) and not results.report_only)
    return exit_code or (int(missed) if all_written else console.USAGE_ERROR)


def _read(options: argparse.Namespace) -> Settings:
    given = read_options(options, "run")
    asked = [FULL_SUMMARY] * (options.profile or options.kernels or options.line_profile)
    asked += [LINES_ON_TERMINAL] * options.line_profile
    return given._replace(reports=(*given.reports, *asked))


def _report(
    results: RunResults, given: Settings, baseline: Baseline | None, here: Path, stream: TextIO
) -> bool:
    """Show and write the results, and return whether every file was written.

    One file that cannot be written must not cost the others, or the summary.
    """
    errors: list[GpuAccelError] = []
    if baseline:
        try:
            partial = "a script is seldom all that a baseline covers"
            baseline.judge(results, here, partial, update=given.baseline_update)
        except GpuAccelError as error:
            errors.append(error)
    if (
        given.reports
        or given.verify
        or baseline
        or (given.fail_under, given.min_pct) != (None, None)
    ):
        console.show_results(results, given.reports, stream)
    elif results.origin.predicted:
        console.print_text(f"gpuaccel: {wording.banner(results)}", stream)
    for path in kinds.write_files(results, given.reports, on_error=errors.append):
        console.print_text(wording.wrote(path, here), stream)
    for each in errors:
        console.print_error(each, stream)
    return not errors
