"""Turns cuML's free text into reasons with codes."""

from __future__ import annotations

import re

from pytest_gpuaccel.compat import cuml_private
from pytest_gpuaccel.results.records import Reason

NOT_ITS_CLASS = Reason(
    "not-proxied",
    "it is scikit-learn's own class, and not the one that cuml.accel puts in its place",
    "build the estimator yourself, from a public module imported after cuml.accel is on",
)
FITTED_ON_CPU = Reason(
    "fitted-on-cpu",
    "cuml.accel keeps a model on the CPU once it was fitted or edited there",
    "see why its fit fell back, and set no attribute on it",
)
FIT_UNSEEN = Reason(
    "undecided",
    "its fit was not seen, so where the model lies is unknown",
    "fit it in a test or a fixture, or accept it with --gpu-allow='*:undecided'",
    "fit-unseen",
)
EDITED = Reason(
    "undecided",
    "a fitted array has changed, which may have moved the model to the CPU",
    "edit no fitted attribute, or accept it with --gpu-allow='*:undecided'",
    "edited",
)
UNREPORTED = Reason("undecided", "cuml.accel did not say where it ran", "report this as a bug")

_LIMITS = "see the limitations in cuml.accel's documentation"
# A setting, as cuML quotes one.
_SETTING = re.compile(r"`(\w+) ?= ?([^`]*)`")
_PLAIN_VALUE = re.compile(r"[\w.+'\"-]+")


def undecided(error: Exception) -> Reason:
    """Return the reason for a call whose check in cuML raised this error."""
    return Reason(
        "undecided",
        f"cuML's check of this call needs a GPU, or failed ({type(error).__name__})",
        "run it in gpu mode, or accept it here with --gpu-allow='*:undecided'",
    )


def of_parameters(text: str) -> Reason:
    """Return the reason for cuML's refusal of an estimator's parameters."""
    message, setting = _tidied(text)
    return Reason("unsupported-parameter", message, f"change that parameter; {_LIMITS}", setting)


def of_call(text: str, name: str) -> Reason:
    """Return the reason for its refusal of one call. `name` is `Estimator.method`."""
    if text == cuml_private.NO_SUCH_METHOD:
        method = name.rpartition(".")[2]
        return Reason(
            "unsupported-method", f"cuML has no {method}", f"accept it with --gpu-allow={name}"
        )
    message, setting = _tidied(text)
    if setting or "callbacks" in text:
        return of_parameters(text)
    detail = "sparse" if "sparse" in text.lower() else ""
    return Reason("unsupported-input", message, f"change the input; {_LIMITS}", detail)


def _tidied(text: str) -> tuple[str, str]:
    """Return the message and its first setting.

    Addresses and arrays are left out, so that equal causes make one record.
    """
    settings = []

    def plain(found: re.Match[str]) -> str:
        settings.append(
            f"{found[1]}={found[2] if _PLAIN_VALUE.fullmatch(found[2]) else '<object>'}"
        )
        return settings[-1]

    message = re.sub(r" at 0x[0-9a-f]+", "", _SETTING.sub(plain, text)).replace("`", "")
    return f"cuML: {' '.join(message.split())[:160]}", next(iter(settings), "")
