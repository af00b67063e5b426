"""Say whether this machine can run the GPU mode, or what to fix; and measure its GPU."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Sequence
from typing import Any

from pytest_gpuaccel.cli import console
from pytest_gpuaccel.reports import wording
from pytest_gpuaccel.reports.layout import Page, Style
from pytest_gpuaccel.results.plain import Plain

_STYLES: dict[str, Style] = {"ok": "good", "failed": "bad", "optional": "faint"}
_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "launch_latency_seconds": ("Launch latency (launch, then wait)", wording.fine_duration),
    "timing_overhead_seconds": ("Timing overhead (two CUDA events)", wording.fine_duration),
    "empty_kernel_seconds": ("An empty kernel, with that overhead", wording.fine_duration),
    "float32_adds_per_second": ("float32 adds on arrays", lambda rate: f"{rate / 1e9:,.0f} G/s"),
}
_COPIES = {
    "host_to_device": "Host to GPU",
    "device_to_host": "GPU to host",
    "device_to_device": "GPU to GPU",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def run(options: argparse.Namespace) -> int:
    # Imported here, since the other commands start faster without NumPy.
    from pytest_gpuaccel.device.diagnosis import diagnose

    checks = diagnose()
    ready = all(check.status != "failed" for check in checks)
    found: Plain = {
        "gpu_mode": ready,
        "checks": [c._asdict() for c in checks],
        "measurements": None,
    }
    if ready:
        from pytest_gpuaccel.device.measurements import measure

        found["measurements"] = measure()
    if options.json:
        console.say(json.dumps(found, indent=2))
    else:
        console.show(describe(found))
    return int(not ready)


def describe(found: Plain) -> Page:
    page = Page(console.width(), whole=True)
    for check in found["checks"]:
        # A command stays on one line, to be copied.
        problem, _, command = check["text"].partition("; run: ")
        page.write(
            f"{check['name']:9}{check['status']:9}{problem}", _STYLES[check["status"]], hang=18
        )
        if command:
            page.verbatim(f"{'':18}run: {command}", "heading")
    if measured := found["measurements"]:
        _write_measurements(page, measured)
    page.gap()
    if found["gpu_mode"]:
        page.write("This machine can run the GPU mode.", "good")
    else:
        page.write(
            "This machine cannot run the GPU mode. The predict mode needs none of this.", "bad"
        )
    return page


def _write_measurements(page: Page, measured: Plain) -> None:
    page.gap()
    rows: list[tuple[Sequence[str], Style]] = [
        ([label, "failed" if measured[key] is None else shown(measured[key])], "plain")
        for key, (label, shown) in _FIGURES.items()
    ]
    page.table(["Kernels", "Median"], rows)
    page.gap()
    rows = [
        ([wording.size(row["bytes"]), *(c for key in _COPIES for c in _copy(row[key]))], "plain")
        for row in measured["copies"]
    ]
    page.table(["Copies", *(cell for name in _COPIES.values() for cell in (name, "GB/s"))], rows)
    page.write("Each time includes the wait for the copy. Host memory is pinned.", "faint")
    for error in measured["errors"]:
        page.write(f"Failed: {error}", "warning", hang=2)


def _copy(figures: Any) -> tuple[str, str]:
    if figures is None:
        return "failed", "-"
    rate = figures["bytes_per_second"] / 1e9
    return wording.fine_duration(figures["seconds"]), f"{rate:,.{3 if rate < 1 else 1}f}"
