"""Tracks where each model was last fitted, which decides where cuml.accel sends its calls."""

from __future__ import annotations

import weakref
import zlib
from typing import Any, NamedTuple

import numpy as np

from pytest_gpuaccel.backends.contract import Verdict


class Fit(NamedTuple):
    """Where a model was fitted, and its fitted attributes at that time."""

    verdict: Verdict
    attributes: dict[str, Any]
    checksum: int
    on_sparse: bool

    def is_reassigned(self, model: object) -> bool:
        """Return whether an attribute was set since, for which cuML moves a model to the CPU."""
        now = _attributes(model)
        return now.keys() != self.attributes.keys() or any(
            now[k] is not v for k, v in self.attributes.items()
        )

    def is_written_into(self, model: object) -> bool:
        """Return whether a fitted array has changed.

        `coef_ *= 2` sets the attribute too and `coef_[0] = 2` does not, but they leave the same
        trace.
        """
        return _checksum(_attributes(model)) != self.checksum


# By id, since an estimator need not be hashable. Nothing is put on the model, which may be pickled.
_fits: dict[int, Fit] = {}


def remember(model: object, verdict: Verdict, *, on_sparse: bool = False) -> None:
    """Note where the model has just been fitted."""
    if id(model) not in _fits:
        weakref.finalize(model, _fits.pop, id(model), None)
    attributes = _attributes(model)
    _fits[id(model)] = Fit(verdict, attributes, _checksum(attributes), on_sparse)


def last_fit(model: object) -> Fit | None:
    """Return the model's last fit, if that was seen."""
    return _fits.get(id(model))


def is_fitted(model: object) -> bool:
    """Return whether the model has any fitted attribute."""
    return any(name.endswith("_") for name in _attributes(model))


def _attributes(model: Any) -> dict[str, Any]:
    parameters = model.get_params(deep=False)
    return {k: v for k, v in vars(model).items() if not k.startswith("_") and k not in parameters}


def _checksum(attributes: dict[str, Any]) -> int:
    arrays = (
        v for v in attributes.values() if isinstance(v, np.ndarray) and v.dtype.kind in "biuf"
    )
    return sum(zlib.crc32(each.tobytes()) for each in arrays)
