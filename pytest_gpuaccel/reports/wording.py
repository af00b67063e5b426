"""The phrases that every report shares, so that all say the same thing."""

from __future__ import annotations

import math
from pathlib import Path

from pytest_gpuaccel.results.gates import Gate, Miss
from pytest_gpuaccel.results.records import OWN_CODE, Ledger, Usage
from pytest_gpuaccel.results.run import Origin, RunResults
from pytest_gpuaccel.results.shapes import Shapes
from pytest_gpuaccel.results.shares import Share
from pytest_gpuaccel.results.summaries import FallbackSummary, MethodSummary, by_wall_time
from pytest_gpuaccel.settings import Metric

FALLBACKS_HEADING = "Fallbacks, the most CPU time first"
METRIC_NAMES: dict[Metric, str] = {
    "calls": "calls",
    "fits": "fits",
    "time": "time in counted calls",
    "wall": "wall time",
}
_MAX_CONTAINERS = _MAX_STEPS = 3
METHOD_COLUMNS = ("Method", "GPU calls", "GPU time", "CPU calls", "CPU time")


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot move a cursor or break a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def plural(count: float, noun: str) -> str:
    """Return a count and its noun, as in "2 calls"."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    """Return a time in seconds or milliseconds."""
    if seconds >= 0.9995:
        return f"{seconds:,.{2 if seconds < 10 else 1}f} s"
    return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"


def fine_duration(seconds: float) -> str:
    """Return a time down to microseconds, for kernels and copies."""
    if seconds >= 0.0009995:
        return duration(seconds)
    return f"{seconds * 1e6:.{1 if seconds < 1e-4 else 0}f} us"


def size(byte_count: float) -> str:
    """Return a number of bytes in the largest binary unit that fits, up to GiB."""
    for unit in ("B", "KiB", "MiB", "GiB"):
        if byte_count < 1023.5 or unit == "GiB":
            break
        byte_count /= 1024
    return f"{byte_count:,.{1 if byte_count < 99.95 else 0}f}".removesuffix(".0") + f" {unit}"


def shapes_phrase(shapes: Shapes | None) -> str:
    """Return a phrase such as "1,000 x 8", or "1 to 1,000 x 8" where the rows varied."""
    if shapes is None:
        return "-"
    smallest, largest = shapes
    if smallest != largest and smallest[1:] == largest[1:]:
        smallest = smallest[:1]
    sides = (smallest, largest) if smallest != largest else (largest,)
    return " to ".join(" x ".join(f"{n:,}" for n in shape) or "1" for shape in sides)


def percentage(share: Share) -> str:
    """Return it rounded down, so that a share never seems to reach a threshold that it missed."""
    if not share.total:
        return "-"
    if not share.cpu:
        return "100%"
    tenths = min(math.floor(1000 * share.gpu / share.total + 1e-9), 999)
    return "<0.1%" if share.gpu and not tenths else f"{tenths / 10:g}%"


def share_phrase(share: Share, metric: Metric) -> str:
    """Return a phrase such as "50% of calls (1 of 2)"."""
    if not share.total:
        return f"no {METRIC_NAMES[metric]}"
    if metric in ("time", "wall"):
        return f"{percentage(share)} of {METRIC_NAMES[metric]}"
    return f"{percentage(share)} of {metric} ({share.gpu:,.0f} of {share.total:,.0f})"


def title(origin: Origin) -> str:
    """Return a report's title, which says whether it is predicted."""
    return "GPU coverage (predicted)" if origin.predicted else "GPU coverage"


def banner(results: RunResults) -> str:
    """Return the sentence that says how the figures were obtained."""
    origin = results.origin
    if origin.predicted:
        why = f" ({origin.note})" if origin.note else ""
        return f"Predicted{why}: all calls ran, and were timed, on the CPU."
    starting = duration(max(results.startup_seconds - results.compile_seconds, 0))
    left_out = f"{starting} of start-up is"
    if results.compile_seconds:
        left_out = (
            f"{starting} of start-up and {duration(results.compile_seconds)} of compiling are"
        )
    return f"Measured on {origin.device or 'a GPU'}; {left_out} left out."


def usage_phrase(usage: Usage) -> str:
    """Return the bytes moved each way, and the peak of GPU memory."""
    peak = f"; peak GPU memory {size(usage.peak_bytes)}" if usage.peak_bytes else ""
    return f"{size(usage.bytes_to_gpu)} to the GPU and {size(usage.bytes_from_gpu)} back{peak}"


def miss_phrase(miss: Miss, gate: Gate) -> str:
    """Return why a gate was missed, and what it needs."""
    needed = "" if gate.min_pct is None else f", needs {gate.min_pct:.15g}%"
    causes = {
        "below": f"{share_phrase(miss.share, gate.metric)} on the GPU",
        "differs": "a result differs from scikit-learn's",
        "lost-records": "records were lost, so the share is unknown",
        "no-calls": "no estimator call was recorded",
        "no-fits": "no fit was recorded, and the metric is 'fits'",
        "no-wall-time": "the report is from a release that stored no wall time",
        "only-unmatched": f"no call matches only={', '.join(gate.selection.only)}",
    }
    return causes[miss.cause] + ("" if miss.cause in ("differs", "lost-records") else needed)


def total_label(origin: Origin) -> str:
    """Return the label of the total, which says whether it is predicted."""
    return "Predicted on GPU" if origin.predicted else "Total on GPU"


def wall_phrase(ledger: Ledger) -> str:
    """Return where all of the time went, or "" where that is not known."""
    wall = by_wall_time(ledger)
    if wall is None or not wall.seconds:
        return ""
    parts = [f"GPU calls {duration(wall.gpu_seconds)}", f"CPU calls {duration(wall.cpu_seconds)}"]
    if wall.raised_seconds:
        parts.append(f"calls that raised {duration(wall.raised_seconds)}")
    named = list(wall.containers.items())
    if len(named) > _MAX_CONTAINERS:
        rest = named[_MAX_CONTAINERS - 1 :]
        named[_MAX_CONTAINERS - 1 :] = [
            (f"{len(rest)} more containers", sum(seconds for _, seconds in rest))
        ]
    parts += [f"{name} {duration(seconds)}" for name, seconds in named]
    parts.append(f"outside any call {duration(wall.outside_seconds)}")
    return f"Wall time {duration(wall.seconds)}: {', '.join(parts)}"


def total_phrase(results: RunResults) -> str:
    """Return the run's share by each metric."""
    gate, total = results.gate, results.total
    shares = "no estimator call was counted"
    if gate.counted(total):
        shares = ", ".join(
            share_phrase(share, metric) for metric, share in gate.shares(total).items()
        )
    return f"{total_label(results.origin)}: {shares}"


def missed_heading(results: RunResults) -> str:
    """Return the heading over the tests that missed their gates."""
    missed = results.missed_tests()
    differing = any(miss.cause == "differs" for _, miss in missed)
    heading = f"{plural(len(missed), 'test')} {'differing or ' * differing}under threshold"
    return heading + " (report only)" * results.report_only


def method_figures(method: MethodSummary) -> list[str]:
    """Return the cells under all but the first of `METHOD_COLUMNS`."""
    cells = []
    for calls, seconds in zip(method.calls, method.seconds, strict=True):
        cells += [f"{calls:,.0f}", duration(seconds)] if calls else ["-", "-"]
    return cells


def hint(fallback: FallbackSummary) -> str:
    """Return the fallback's hint, after its time where that is an estimator's own code."""
    if fallback.reason.code == OWN_CODE:
        return f"its own code took {duration(fallback.seconds)}; {fallback.reason.hint}"
    return fallback.reason.hint


def steps_phrase(fallback: FallbackSummary) -> str:
    """Return the pipeline steps of a fallback, to follow a count of calls."""
    if not (steps := fallback.steps):
        return ""
    more = f" (+{len(steps) - _MAX_STEPS} more)" * (len(steps) > _MAX_STEPS)
    return f" in step{'s' * (len(steps) > 1)} {', '.join(steps[:_MAX_STEPS])}{more}"


def reason_tag(fallback: FallbackSummary) -> str:
    """Return the fallback's code, and whether it is left out of the share."""
    return fallback.reason.code + ", not counted" * (not fallback.counted)


def wrote(path: Path, here: Path) -> str:
    """Return the line that says a file was written, with its path from `here`."""
    return printable(f"Wrote {path.relative_to(here) if path.is_relative_to(here) else path}")
