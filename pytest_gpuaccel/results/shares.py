"""The arithmetic: how much of a set of records is on the GPU."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from pytest_gpuaccel.results.records import Record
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
        # In fractions, so that 999 of 1,000 reaches 99.9 as the user wrote it.
        gpu, cpu = Fraction(self.gpu), Fraction(self.cpu)
        return 100 * gpu >= Fraction(str(min_pct)) * (gpu + cpu)


def weight(record: Record, metric: Metric) -> float:
    """How much a record adds to its side of a share."""
    if record.target == "raised":
        return 0
    if metric == "time":
        return record.seconds
    if record.target == "container" or (metric == "fits" and not record.is_fit):
        return 0
    return record.count


def share_of(records: Iterable[Record], metric: Metric) -> Share:
    gpu: float = 0
    cpu: float = 0
    for record in records:
        if record.target == "gpu":
            gpu += weight(record, metric)
        else:
            cpu += weight(record, metric)
    return Share(gpu, cpu)
