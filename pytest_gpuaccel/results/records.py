"""What is recorded about calls, aggregated so that memory follows call sites and not calls."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from pytest_gpuaccel.results.shapes import Shapes, spanning
from pytest_gpuaccel.results.speedups import Speedup, TimedCall
from pytest_gpuaccel.results.wall import WallClock

# Only the first two count as calls. A container's record holds its own time alone.
Target = Literal["gpu", "cpu", "raised", "container"]
# What verification made of a GPU call, from the best to the worst.
Outcome = Literal["same", "as-good", "unverifiable", "differs"]
# The names of the regions around something, outermost first.
RegionPath = tuple[str, ...]
# The `detail` of every fallback that follows the loss of the GPU, which reports give as one.
AFTER_FATAL_ERROR = "gpu-lost"
# The code of a fallback that a fault in this package caused.
INTERNAL_ERROR = "internal-error"
# The code of the work that an estimator from outside scikit-learn does around the calls it makes.
OWN_CODE = "own-code"
# Begins the name of a file outside the rootdir, which goes on from its top-level package.
ELSEWHERE = ".../"

_BOOSTER_FITS = ("train", "cv", "grid_search", "randomized_search", "select_features")


def is_fit_method(method: str) -> bool:
    """Return whether a method or function of this name fits a model."""
    return method.startswith(("fit", "partial_fit")) or method in _BOOSTER_FITS


def split_site(site: str) -> tuple[str, int]:
    """Return the file and the line, which is 0 where it is unknown."""
    file, _, line = site.rpartition(":")
    return (file, int(line)) if line.isdecimal() and len(line) < 10 else (site, 0)


class Reason(NamedTuple):
    """Why a call stayed on the CPU: a stable code, what happened, and what to do."""

    code: str
    message: str
    hint: str
    # Tells apart the fallbacks of one code. Baselines store it, so it must never be reworded.
    detail: str = ""
    # Only of an internal error.
    traceback: str = ""

    def to_dict(self) -> dict[str, str]:
        """Return its fields as the JSON report has them."""
        return {key: text for key, text in self._asdict().items() if text or key != "traceback"}


class Usage(NamedTuple):
    """What calls moved, and the most GPU memory that was in use during one of them."""

    bytes_to_gpu: int = 0
    bytes_from_gpu: int = 0
    peak_bytes: int = 0

    def plus(self, other: Usage) -> Usage:
        """Return the sum of the transfers, and the higher peak."""
        return Usage(
            self.bytes_to_gpu + other.bytes_to_gpu,
            self.bytes_from_gpu + other.bytes_from_gpu,
            max(self.peak_bytes, other.peak_bytes),
        )


NO_USAGE = Usage()


class Span(NamedTuple):
    """A bar on the timeline. `began` is by `clock.now`, which a machine's processes share."""

    category: str
    name: str
    began: float
    seconds: float
    process: int
    # A thread's name, or a GPU stream's.
    track: str
    facts: dict[str, str | int]


class Call(NamedTuple):
    """What the calls of one record have in common."""

    # A class's name, or a function's module.
    estimator: str
    method: str
    target: Target
    site: str
    reason: Reason | None = None
    error: str | None = None
    region: RegionPath = ()
    # Where the class or the function is from. Empty for scikit-learn's own classes.
    module: str = ""
    # Of a fallback in a pipeline: the names of the steps around it, joined by `__`.
    step: str = ""
    # For a function that fits a model, which its name does not tell.
    fits: bool = False


class Record(NamedTuple):
    """`count` calls of one method from one line, with the same outcome."""

    estimator: str
    method: str
    target: Target
    site: str
    reason: Reason | None
    error: str | None
    count: int  # type: ignore[assignment]
    seconds: float
    region: RegionPath = ()
    module: str = ""
    step: str = ""
    fits: bool = False
    shapes: Shapes | None = None

    @classmethod
    def of(cls, call: Call, count: int, seconds: float, shapes: Shapes | None = None) -> Record:
        """Return the record of `count` such calls, which took `seconds` in all."""
        return tuple.__new__(cls, (*call[:6], count, seconds, *call[6:], shapes))

    @property
    def call(self) -> Call:
        return Call(*self[:6], *self[8:-1])

    @property
    def name(self) -> str:
        return f"{self.estimator}.{self.method}"

    @property
    def is_fit(self) -> bool:
        return self.fits or is_fit_method(self.method)

    @property
    def is_function(self) -> bool:
        return self.module == self.estimator


class Check(NamedTuple):
    """What the verified calls of one tally have in common."""

    outcome: Outcome
    # The method and its site.
    call: str
    # Why the result is another, or cannot be verified. It holds no figures, so tallies stay few.
    cause: str = ""


class Ledger:
    """Records in the order first seen, and a note of each place where some were lost.

    Threads may share one. Dispatch tells every ledger in scope of each event, so a profiler
    listens by being one.
    """

    def __init__(self, records: Iterable[Record] = (), lost: Iterable[str] = ()) -> None:
        # A count, seconds and shapes: in a list, since every call adds to one.
        self._tallies: dict[Call, list[Any]] = {}
        # By `Estimator.method`. Kept off the records, which a prediction must be able to match.
        self.usage: dict[str, Usage] = {}
        self._visits: dict[RegionPath, tuple[int, float]] = {}
        # A list where a timeline is wanted, which unlike the rest grows with every call.
        self.spans: list[Span] | None = None
        self._lock = threading.RLock()
        self.wall = WallClock()
        self.lost: list[str] = list(dict.fromkeys(lost))
        # Where a GPU call's result was not scikit-learn's: the first found for each call and site.
        self.differences: dict[str, str] = {}
        # How many GPU calls were verified, by outcome.
        self.checks: dict[Check, int] = {}
        # Each `Estimator.method` that ran on the GPU in a verified run, and was only watched.
        self.unverified: set[str] = set()
        self.speedups: dict[TimedCall, Speedup] = {}
        # Calls that have begun, and are not yet recorded.
        self.under_way: set[object] = set()
        # Set once it has been judged, after which nobody reads what is added.
        self.closed = False
        for record in records:
            self.add(record.call, record.seconds, record.count, record.shapes)

    @classmethod
    def merged(cls, ledgers: Iterable[Ledger]) -> Ledger:
        """Return a new ledger that holds all of these."""
        total = cls()
        for ledger in ledgers:
            total.merge_from(ledger)
        return total

    def snapshot(self) -> Ledger:
        """Return a copy to keep. Its wall time is added up, so that it holds no intervals."""
        copy = Ledger()
        with self._lock:
            copy._tallies = {call: tally.copy() for call, tally in self._tallies.items()}
            copy.wall.finished, copy.wall.is_known = self.wall.read(), self.wall.is_known
            copy._merge_notes(self)
        return copy

    def call_began(self, call: object) -> None:
        """Note that a call is under way."""
        self.under_way.add(call)

    def call_ended(self, call: object) -> None:
        """Note that a call is no longer under way."""
        self.under_way.discard(call)

    def add(self, call: Call, seconds: float, count: int = 1, shapes: Shapes | None = None) -> None:
        """Record `count` calls, which took `seconds` in all."""
        with self._lock:
            if tally := self._tallies.get(call):
                tally[0] += count
                tally[1] += seconds
                if shapes != tally[2]:
                    tally[2] = spanning(shapes, tally[2])
            else:
                self._tallies[call] = [count, seconds + 0.0, shapes]

    def add_interval(
        self, began: float, ended: float, call_seconds: float, gpu_seconds: float
    ) -> None:
        """Record when a call ran, for the wall time."""
        with self._lock:
            self.wall.add(began, ended, call_seconds, gpu_seconds)

    def add_usage(self, method: str, usage: Usage) -> None:
        """Record a method's transfers and memory."""
        with self._lock:
            self.usage[method] = self.usage.get(method, NO_USAGE).plus(usage)

    def add_visit(self, region: RegionPath, seconds: float, hits: int = 1) -> None:
        """Record time spent in a region."""
        with self._lock:
            earlier_hits, earlier_seconds = self._visits.get(region, (0, 0.0))
            self._visits[region] = (earlier_hits + hits, earlier_seconds + seconds)

    def add_span(self, span: Span) -> None:
        """Add a bar to the timeline, if one is wanted."""
        if self.spans is not None:
            self.spans.append(span)

    def region_visits(self) -> dict[RegionPath, tuple[int, float]]:
        """Return how often each region ended, and its time in all."""
        return self._visits.copy()

    def note_loss(self, explanation: str) -> None:
        """Note that some calls may have gone unrecorded, which fails a gate."""
        with self._lock:
            if explanation not in self.lost:
                self.lost.append(explanation)

    def note_difference(self, call: str, explanation: str) -> None:
        """Note a GPU result that is not scikit-learn's, unless this call has one already."""
        self.differences.setdefault(call, explanation)

    def add_check(self, check: Check, count: int = 1) -> None:
        """Record the outcome of verifying a call."""
        with self._lock:
            self.checks[check] = self.checks.get(check, 0) + count

    def add_speedup(self, call: TimedCall, speedup: Speedup) -> None:
        """Record the times of GPU calls, and of their repeats on the CPU."""
        with self._lock:
            self.speedups[call] = self.speedups.get(call, Speedup()).plus(speedup)

    def note_unverified(self, method: str) -> None:
        """Note a method that ran on the GPU in a verified run, and was not compared."""
        self.unverified.add(method)

    def merge_from(self, other: Ledger) -> None:
        """Add everything that the other ledger holds."""
        for call, (count, seconds, shapes) in other._tallies.copy().items():
            self.add(call, seconds, count, shapes)
        with self._lock:
            self.wall.merge_from(other.wall)
        self._merge_notes(other)

    def _merge_notes(self, other: Ledger) -> None:
        """Add all but the records and the wall time, which are all that most ledgers have."""
        has_notes = other._visits or other.usage or other.spans or other.lost or other.speedups
        if not (has_notes or other.differences or other.checks or other.unverified):
            return
        for region, (hits, seconds) in other.region_visits().items():
            self.add_visit(region, seconds, hits)
        for method, usage in other.usage.copy().items():
            self.add_usage(method, usage)
        for span in other.spans or ():
            self.add_span(span)
        for call, explanation in other.differences.copy().items():
            self.note_difference(call, explanation)
        for check, count in other.checks.copy().items():
            self.add_check(check, count)
        for timed, speedup in other.speedups.copy().items():
            self.add_speedup(timed, speedup)
        self.unverified.update(other.unverified.copy())
        for explanation in other.lost:
            self.note_loss(explanation)

    def __iter__(self) -> Iterator[Record]:
        with self._lock:
            return iter([Record.of(call, *tally) for call, tally in self._tallies.items()])

    def __bool__(self) -> bool:
        return bool(self._tallies or self._visits or self.lost)
