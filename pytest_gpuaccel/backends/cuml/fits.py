"""Where each model was last fitted, which decides where cuml.accel sends its other calls."""

from __future__ import annotations

import weakref
import zlib
from typing import Any, NamedTuple

import numpy as np

from pytest_gpuaccel.backends.contract import Verdict


class Fit(NamedTuple):
    verdict: Verdict
    attributes: dict[str, Any]
    checksum: int
    on_sparse: bool

    def is_reassigned(self, model: Any) -> bool:
        """cuML moves a model to the CPU when anything but a parameter is set on it."""
        now = _attributes(model)
        return now.keys() != self.attributes.keys() or any(
            now[k] is not v for k, v in self.attributes.items()
        )

    def is_written_into(self, model: Any) -> bool:
        """`coef_ *= 2` sets it too and `coef_[0] = 2` does not, but they leave the same trace."""
        return _checksum(_attributes(model)) != self.checksum


# By id, since an estimator need not be hashable. Nothing is put on the model, which may be pickled.
_fits: dict[int, Fit] = {}


def remember(model: Any, verdict: Verdict, *, on_sparse: bool = False) -> None:
    if id(model) not in _fits:
        weakref.finalize(model, _fits.pop, id(model), None)
    attributes = _attributes(model)
    _fits[id(model)] = Fit(verdict, attributes, _checksum(attributes), on_sparse)


def last_fit(model: Any) -> Fit | None:
    return _fits.get(id(model))


def is_fitted(model: Any) -> bool:
    return any(name.endswith("_") for name in _attributes(model))


def _attributes(model: Any) -> dict[str, Any]:
    parameters = model.get_params(deep=False)
    return {k: v for k, v in vars(model).items() if not k.startswith("_") and k not in parameters}


def _checksum(attributes: dict[str, Any]) -> int:
    arrays = (
        v for v in attributes.values() if isinstance(v, np.ndarray) and v.dtype.kind in "biuf"
    )
    return sum(zlib.crc32(each.tobytes()) for each in arrays)
