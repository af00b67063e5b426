"""What is recorded about calls, aggregated so that memory follows call sites and not calls."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

# Only the first two count as calls. A container's record holds its own time alone.
Target = Literal["gpu", "cpu", "raised", "container"]


def is_fit_method(method: str) -> bool:
    return method.startswith(("fit", "partial_fit"))


class Reason(NamedTuple):
    """Why a call stayed on the CPU: a stable code, what happened, and a way out."""

    code: str
    message: str
    hint: str
    # Tells apart the fallbacks of one code. Baselines store it, so it must never be reworded.
    detail: str = ""


class Call(NamedTuple):
    """What the calls of one record have in common."""

    estimator: str
    method: str
    target: Target
    site: str
    reason: Reason | None = None
    error: str | None = None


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

    @property
    def call(self) -> Call:
        return Call(*self[:6])

    @property
    def name(self) -> str:
        return f"{self.estimator}.{self.method}"

    @property
    def is_fit(self) -> bool:
        return is_fit_method(self.method)


class Ledger:
    """Records in the order first seen, and a note of each place where some were lost.

    Threads may share one.
    """

    def __init__(self, records: Iterable[Record] = (), lost: Iterable[str] = ()) -> None:
        self._tallies: dict[Call, tuple[int, float]] = {}
        self._lock = threading.RLock()
        self.lost: list[str] = list(dict.fromkeys(lost))
        # Calls that have begun, and are not yet recorded.
        self.under_way: set[object] = set()
        # Set once it has been judged, after which nobody reads what is added.
        self.closed = False
        for record in records:
            self.add(record.call, record.seconds, record.count)

    @classmethod
    def merged(cls, ledgers: Iterable[Ledger]) -> Ledger:
        total = cls()
        for ledger in ledgers:
            total.absorb(ledger)
        return total

    def call_began(self, call: object) -> None:
        self.under_way.add(call)

    def call_ended(self, call: object) -> None:
        self.under_way.discard(call)

    def add(self, call: Call, seconds: float, count: int = 1) -> None:
        with self._lock:
            earlier_count, earlier_seconds = self._tallies.get(call, (0, 0.0))
            self._tallies[call] = (earlier_count + count, earlier_seconds + seconds)

    def note_loss(self, explanation: str) -> None:
        with self._lock:
            if explanation not in self.lost:
                self.lost.append(explanation)

    def absorb(self, other: Ledger) -> None:
        for record in other:
            self.add(record.call, record.seconds, record.count)
        for explanation in other.lost:
            self.note_loss(explanation)

    def __iter__(self) -> Iterator[Record]:
        with self._lock:
            tallies = list(self._tallies.items())
        return (Record(*call, *tally) for call, tally in tallies)

    def __bool__(self) -> bool:
        return bool(self._tallies or self.lost)
