"""A process's running totals, whose memory stays flat however long it runs."""

from __future__ import annotations

from pytest_gpuaccel.results.records import Call, Ledger, Reason
from pytest_gpuaccel.results.run import Origin
from pytest_gpuaccel.results.shapes import Shapes

# Code that is generated as it runs, or a parameter's ever new values, could make rows without end.
_MAX_ROWS = 10_000
_OTHERS = "<others>"


class Totals(Ledger):
    """The calls since `install()`. Past a limit, new rows are merged by their method and code."""

    def __init__(self, origin: Origin) -> None:
        super().__init__()
        self.origin = origin

    def add(self, call: Call, seconds: float, count: int = 1, shapes: Shapes | None = None) -> None:
        if len(self._tallies) >= _MAX_ROWS and call not in self._tallies:
            reason = call.reason and Reason(
                call.reason.code, "several causes", "profile the program"
            )
            call = Call(_OTHERS, call.method, call.target, _OTHERS, reason)
        super().add(call, seconds, count, shapes)
