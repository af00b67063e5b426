"""Where each model was last fitted, which decides where cuml.accel sends its other calls."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

from pytest_gpuaccel.backends.contract import Verdict


class Fit(NamedTuple):
    verdict: Verdict
    attributes: dict[str, Any]

    def is_intact(self, model: Any) -> bool:
        """cuML moves a model to the CPU when one of these is set, but not written into."""
        now = _fitted_attributes(model)
        return now.keys() == self.attributes.keys() and all(
            now[k] is v for k, v in self.attributes.items()
        )


# By id, since an estimator need not be hashable. Nothing is put on the model, which may be pickled.
_fits: dict[int, Fit] = {}


def remember(model: Any, verdict: Verdict) -> None:
    if id(model) not in _fits:
        weakref.finalize(model, _fits.pop, id(model), None)
    _fits[id(model)] = Fit(verdict, _fitted_attributes(model))


def last_fit(model: Any) -> Fit | None:
    return _fits.get(id(model))


def is_fitted(model: Any) -> bool:
    return bool(_fitted_attributes(model))


def _fitted_attributes(model: Any) -> dict[str, Any]:
    return {k: v for k, v in vars(model).items() if k.endswith("_") and not k.startswith("_")}
