"""Merge the JSON reports of a run's shards into one."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_gpuaccel.cli import console
from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.reports import files, json_reader, json_report, wording
from pytest_gpuaccel.results.merging import merge
from pytest_gpuaccel.settings import REPORT_KINDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `gpuaccel combine`."""
    default = REPORT_KINDS["json"].default_file
    parser.add_argument("shards", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("-o", "--output", type=Path, default=default, help=f"default: {default}")


def run(options: argparse.Namespace) -> int:
    """Write the merged report."""
    files.check_outputs([options.output])
    first, *others = options.shards
    combined = json_reader.read(first)
    listed = len(combined.tests)
    for path in others:
        shard = json_reader.read(path)
        listed += len(shard.tests)
        try:
            combined = merge(combined, shard)
        except GpuAccelError as error:
            raise GpuAccelError(f"{str(first)!r} and {str(path)!r}: {error}") from None
    files.write_atomically(options.output, json_report.render(combined))

    what = (
        f"{wording.plural(len(combined.tests), 'test')}{' (predicted)' * combined.origin.predicted}"
    )
    console.print_text(f"{wording.wrote(options.output, Path.cwd())}: {what}")
    if repeats := listed - len(combined.tests):
        console.print_text(
            f"Left out {wording.plural(repeats, 'repeat')} of a test, keeping its worse result"
        )
    return 0
