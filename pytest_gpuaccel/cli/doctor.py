"""Say whether this machine can run the GPU mode, or what to fix; and measure its GPU."""

from __future__ import annotations

import argparse
import json

from pytest_gpuaccel.cli import console
from pytest_gpuaccel.errors import UnsupportedReleaseError
from pytest_gpuaccel.reports import doctor
from pytest_gpuaccel.results.serialization import JsonDict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `gpuaccel doctor`."""
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def run(options: argparse.Namespace) -> int:
    """Print the checks and measurements, and return 1 if the GPU mode cannot run."""
    # Imported here, since the other commands start faster without NumPy.
    from pytest_gpuaccel.compat import releases, sklearn_private
    from pytest_gpuaccel.device.diagnosis import Check, diagnose

    try:
        release = Check("sklearn", "ok", releases.check_installed())
        sklearn_private.check_common_names()
    except UnsupportedReleaseError as error:
        release = Check("sklearn", "failed", error.problem, error.command)
    checks = [*diagnose(), release]
    ready = all(check.status != "failed" for check in checks)
    found: JsonDict = {
        "gpu_mode": ready,
        "checks": [c._asdict() for c in checks],
        "measurements": None,
    }
    if ready:
        from pytest_gpuaccel.device.measurements import measure

        found["measurements"] = measure()
    if options.json:
        console.print_text(json.dumps(found, indent=2))
    else:
        console.show(doctor.describe(found, console.width()))
    return int(not ready)
