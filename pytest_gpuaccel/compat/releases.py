"""The releases of scikit-learn that the `cupy` backend is tested on, and runs on."""

from __future__ import annotations

import os
import re

import sklearn

from pytest_gpuaccel.errors import UnsupportedReleaseError

OLDEST, NEWEST = (1, 6), (1, 10)
# As in the package's metadata.
REQUIREMENT = f"scikit-learn>={OLDEST[0]}.{OLDEST[1]},<{NEWEST[0]}.{NEWEST[1] + 1}"
FIX = f"pip install '{REQUIREMENT}'"
# For maintainers. It must name the release, so that it cannot outlive its purpose.
TRIAL_VARIABLE = "GPUACCEL_TRY_SKLEARN"


def installed() -> tuple[int, int]:
    """Return the installed release's major and minor numbers."""
    major, minor, *_ = map(int, re.findall(r"\d+", sklearn.__version__))
    return major, minor


def check_installed() -> str:
    """Describe the installed release, or raise if it is outside the tested range."""
    release, tested = installed(), f"{_text(OLDEST)} to {_text(NEWEST)}"
    if OLDEST <= release <= NEWEST:
        return sklearn.__version__
    if release > NEWEST and os.environ.get(TRIAL_VARIABLE) == _text(release):
        return f"{sklearn.__version__}, untested, on trial by {TRIAL_VARIABLE}"
    newer = " (a newer pytest-gpuaccel may support it)" if release > NEWEST else ""
    raise UnsupportedReleaseError(
        f"the cupy backend supports scikit-learn {tested}, and {sklearn.__version__} is installed"
        + newer,
        FIX,
    )


def lacking(name: str) -> UnsupportedReleaseError:
    """Return the error for a missing private name, without which no backend can follow a call."""
    return UnsupportedReleaseError(
        f"scikit-learn {sklearn.__version__} lacks {name}, which pytest-gpuaccel needs",
        f"pip install --force-reinstall --no-deps '{REQUIREMENT}'",
    )


def _text(release: tuple[int, int]) -> str:
    return f"{release[0]}.{release[1]}"
