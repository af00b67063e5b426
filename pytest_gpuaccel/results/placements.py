"""The result of `explain()` for a call that has not been made."""

from __future__ import annotations

from typing import Literal, NamedTuple

from pytest_gpuaccel.results.records import Reason


class Placement(NamedTuple):
    """Where one method would run, and for the CPU, why."""

    estimator: str
    method: str
    # "either" where it depends on how sparse or wide an earlier step's output turns out.
    target: Literal["gpu", "cpu", "either"]
    reason: Reason | None
    # Where the estimator sits in a container, as `set_params` writes it.
    step: str = ""
