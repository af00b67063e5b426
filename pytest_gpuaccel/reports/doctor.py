"""The text of `gpuaccel doctor`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pytest_gpuaccel.reports import wording
from pytest_gpuaccel.reports.layout import Page, Style
from pytest_gpuaccel.results.serialization import JsonDict

_STYLES: dict[str, Style] = {"ok": "good", "failed": "bad", "optional": "faint"}
_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "launch_latency_seconds": ("Launch latency (launch, then wait)", wording.fine_duration),
    "timing_overhead_seconds": ("Timing overhead (two CUDA events)", wording.fine_duration),
    "empty_kernel_seconds": ("An empty kernel, with that overhead", wording.fine_duration),
    "float32_adds_per_second": ("float32 adds on arrays", lambda rate: f"{rate / 1e9:,.0f} G/s"),
    "float32_flops": ("float32 matrix products", lambda rate: f"{rate / 1e12:,.2f} TFLOP/s"),
    "float64_flops": ("float64 matrix products", lambda rate: f"{rate / 1e12:,.2f} TFLOP/s"),
}
_COPIES = {
    "host_to_device": "Host to GPU",
    "device_to_host": "GPU to host",
    "device_to_device": "GPU to GPU",
}


def describe(found: JsonDict, width: int) -> Page:
    """Return the page that lists the checks, the measurements and the verdict."""
    page = Page(width, whole=True)
    for check in found["checks"]:
        page.write(
            f"{check['name']:9}{check['status']:9}{check['text']}",
            _STYLES[check["status"]],
            hang=18,
        )
        if command := check["command"]:  # on one line, to be copied
            page.verbatim(f"{'':18}run: {command}", "heading")
    if measured := found["measurements"]:
        _write_measurements(page, measured)
    page.gap()
    if found["gpu_mode"]:
        page.write("This machine can run the GPU mode.", "good")
    elif any(c["name"] == "sklearn" and c["status"] == "failed" for c in found["checks"]):
        page.write("With this scikit-learn, neither mode can run.", "bad")
    else:
        page.write(
            "This machine cannot run the GPU mode. The predict mode needs none of this.", "bad"
        )
    return page


def _write_measurements(page: Page, measured: JsonDict) -> None:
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


def _copy(figures: JsonDict | None) -> tuple[str, str]:
    if figures is None:
        return "failed", "-"
    rate = figures["bytes_per_second"] / 1e9
    return wording.fine_duration(figures["seconds"]), f"{rate:,.{3 if rate < 1 else 1}f}"
