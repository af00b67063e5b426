"""Handing a call back to scikit-learn on purpose. Any other exception is a fault of ours."""

from __future__ import annotations

from pytest_gpuaccel.results.records import Reason

REFUSED_INPUT = Reason(
    "unsupported-input",
    "the input did not pass the GPU's checks",
    "pass finite numbers in an array of the expected shape",
)
EDITED_MODEL = Reason(
    "unsupported-input",
    "the model's fitted attributes do not agree with each other or with the input",
    "fit it again, or correct the edit",
    "edited-model",
)


class RefusedInput(Exception):
    """Hands the call to scikit-learn.

    If the input is invalid, scikit-learn raises its own error. If it accepts the input, the call is
    recorded as a fallback with `reason`.
    """

    def __init__(self, reason: Reason = REFUSED_INPUT) -> None:
        self.reason = reason
