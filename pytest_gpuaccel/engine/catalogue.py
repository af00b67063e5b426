"""Finding an estimator by a name that a user typed."""

from __future__ import annotations

from difflib import get_close_matches

from sklearn.utils import all_estimators

from pytest_gpuaccel.engine.registry import supported_estimators
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.errors import GpuAccelError


def look_up(name: str) -> EstimatorSpec | None:
    """Return an estimator's spec, or None if scikit-learn has it and the engine does not."""
    if name in supported_estimators():
        return supported_estimators()[name]
    known = {each.casefold(): each for each, _ in all_estimators()}
    if name in known.values():
        return None
    nearest = get_close_matches(name.casefold(), known, n=1)
    advice = f"did you mean {known[nearest[0]]}?" if nearest else "see gpuaccel support"
    raise GpuAccelError(f"scikit-learn has no estimator named {name!r}: {advice}")
