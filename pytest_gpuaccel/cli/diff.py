"""Show what moved between the GPU and the CPU from one JSON report to another."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_gpuaccel.cli import console
from pytest_gpuaccel.reports import diff, json_reader
from pytest_gpuaccel.results.moves import difference


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `gpuaccel diff`."""
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument(
        "--check",
        action="store_true",
        help="exit 1 unless both runs are complete, with the same tests and placements",
    )


def run(options: argparse.Namespace) -> int:
    """Print the differences. With `--check`, return 1 unless there is certainly none."""
    old, new = json_reader.read(options.old), json_reader.read(options.new)
    found = difference(old, new)
    console.show(diff.describe(old, new, found, console.width()))
    doubtful = any(each.total.lost or each.incomplete or not each.tests for each in (old, new))
    return int(options.check and bool(doubtful or found.moves or found.only_old or found.only_new))
