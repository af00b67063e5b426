"""Works out how much of a set of records is on the GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import NamedTuple

from pytest_gpuaccel.results.records import Ledger, Record
from pytest_gpuaccel.results.wall import Wall
from pytest_gpuaccel.settings import Metric


class Share(NamedTuple):
    """Calls, fits or seconds on each side."""

    gpu: float
    cpu: float

    @property
    def total(self) -> float:
        return self.gpu + self.cpu

    @property
    def pct(self) -> float | None:
        """The percentage to two decimals, which is 0 or 100 only where that is exact."""
        if not self.total:
            return None
        rounded = round(100 * self.gpu / self.total, 2)
        return min(max(rounded, 0.01), 99.99) if self.gpu and self.cpu else rounded

    def reaches(self, min_pct: float) -> bool:
        """Return whether at least `min_pct` percent is on the GPU, with no rounding."""
        # In fractions, so that 999 of 1,000 reaches 99.9 as the user wrote it.
        gpu, cpu = Fraction(self.gpu), Fraction(self.cpu)
        return 100 * gpu >= Fraction(str(min_pct)) * (gpu + cpu)


def weight(record: Record, metric: Metric) -> float:
    """Return how much a record adds to its side of a share."""
    if record.target == "raised":
        return 0
    if metric in ("time", "wall"):
        return record.seconds
    if record.target == "container" or (metric == "fits" and not record.is_fit):
        return 0
    return record.count


def share_of(records: Iterable[Record], metric: Metric) -> Share:
    """Return the records' weight on each side. A container's own time is CPU time."""
    gpu: float = 0
    cpu: float = 0
    for record in records:
        if record.target == "gpu":
            gpu += weight(record, metric)
        else:
            cpu += weight(record, metric)
    return Share(gpu, cpu)


def wall_share(ledger: Ledger, counts: Callable[[Record], bool]) -> Share:
    """Return the time in GPU calls, against all other time but that of calls that are left out."""
    counted = [record for record in ledger if counts(record)]
    if not (ledger.wall.is_known and counted):
        return Share(0, 0)
    wall = ledger.wall.read()
    gpu = left_out = 0.0
    for record, seconds in wall_seconds(ledger, wall):
        if not counts(record):
            left_out += seconds * (record.target != "raised")
        elif record.target == "gpu":
            gpu += seconds
    return Share(gpu, max(wall.seconds - left_out - gpu, 0.0))


def wall_seconds(ledger: Ledger, wall: Wall) -> list[tuple[Record, float]]:
    """Return each record's part of the wall time. Calls that overlapped share it in proportion."""
    records = list(ledger)
    on_gpu = sum(record.seconds for record in records if record.target == "gpu")
    others = sum(record.seconds for record in records if record.target != "gpu")
    gpu_scale = wall.gpu_seconds / on_gpu if on_gpu else 0.0
    other_scale = (wall.call_seconds - wall.gpu_seconds) / others if others else 0.0
    return [(r, r.seconds * (gpu_scale if r.target == "gpu" else other_scale)) for r in records]
