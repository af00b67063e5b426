"""Finds whose code made a call, by module names, so where it is installed changes nothing."""

from __future__ import annotations

import sys
from functools import lru_cache
from types import FrameType

from pytest_gpuaccel.dispatch.context import Context, Library
from pytest_gpuaccel.dispatch.sites import CALL_FILES, TASK_FILES

# They run functions for others, and never choose to call an estimator.
_INTERMEDIARIES = sys.stdlib_module_names | {"joblib", "numpy", "pytest_gpuaccel", "scipy"}


@lru_cache(maxsize=4096)
def package_of(module: object) -> str:
    """Return the top-level package, or "" for a package's tests, which use it as any user does."""
    parts = str(module).split(".")
    return "" if "tests" in parts else parts[0]


def is_inside(library: Library, frame: FrameType | None, here: Context) -> bool:
    """Return whether only that library's code stands between this frame and the enclosing call."""
    while frame is not None:
        code = frame.f_code
        if code.co_filename in CALL_FILES:
            return True
        if code.co_filename in TASK_FILES:
            break
        package = package_of(frame.f_globals.get("__name__"))
        if package == "sklearn":
            # A subclass can call an inherited helper, which has no wrapper to stop at.
            if code.co_qualname.partition(".")[0] in library.classes:
                return True
        elif package not in _INTERMEDIARIES and package not in library.packages:
            return False
        frame = frame.f_back
    return not here.launched_from_outside


def makes_data_set(frame: FrameType | None) -> bool:
    """Return whether a loader of scikit-learn's made the call, as `load_diabetes` does `scale`."""
    while frame and package_of(module := frame.f_globals.get("__name__")) == "sklearn":
        if str(module).startswith("sklearn.datasets."):
            return True
        frame = frame.f_back
    return False
