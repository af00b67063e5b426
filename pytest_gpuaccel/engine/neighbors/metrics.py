"""The metrics that the GPU supports, and the rules that refuse the others."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.neighbors._sklearn import NeighborsModel
from pytest_gpuaccel.engine.parameters import DICT, NUMBER_OR_NONE, Parameters
from pytest_gpuaccel.engine.spec import FallbackRule

# As metrics.cuh numbers them.
METRICS = ("euclidean", "manhattan", "chebyshev", "minkowski", "haversine", "cosine", "precomputed")

_ALIASES = {
    **dict.fromkeys(("euclidean", "l2"), "euclidean"),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), "manhattan"),
    **dict.fromkeys(("chebyshev", "infinity"), "chebyshev"),
    "minkowski": "minkowski",
    "cosine": "cosine",
    "haversine": "haversine",
}
_BY_POWER = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


class Metric(NamedTuple):
    """One of `METRICS`, with Minkowski's `p`."""

    name: str
    power: float = 2.0

    def reduced(self, distances: HostArray) -> HostArray:
        """Return the reduced distances, which are in the same order and need no root."""
        if self.name == "haversine":  # no two points are over half a turn apart
            return np.where(
                distances < np.pi, np.sin(np.minimum(distances, np.pi) / 2) ** 2, np.inf
            )
        with np.errstate(over="ignore"):
            return distances**self.power if self.name in ("euclidean", "minkowski") else distances


# Each query is a row of its distances to the points.
PRECOMPUTED = Metric("precomputed")


def named_metric(name: str, parameters: Mapping[str, float] | None) -> Metric:
    """Return the metric for scikit-learn's `metric` and `metric_params`."""
    if name == PRECOMPUTED.name:
        return PRECOMPUTED
    if _ALIASES[name] != "minkowski":
        return Metric(_ALIASES[name])
    power = float((parameters or {}).get("p", 2))
    return Metric(_BY_POWER[power]) if power in _BY_POWER else Metric("minkowski", power)


def unit_vectors(device: Device, X: DeviceArray) -> DeviceArray:
    """Return the points of a sphere in three columns of float64, given latitudes and longitudes."""
    xp, (latitudes, longitudes) = device.xp, X.astype(np.float64, copy=False).T
    radii = xp.cos(latitudes)
    return xp.stack([radii * xp.cos(longitudes), radii * xp.sin(longitudes), xp.sin(latitudes)], 1)


def fitted_metric(model: NeighborsModel) -> Metric:
    """Return the metric that the model's last fit chose."""
    return named_metric(model.effective_metric_, model.effective_metric_params_)


def _is_supported(metric: object) -> bool:
    return isinstance(metric, str) and metric in _ALIASES


def _is_minkowski_p(metric: object, parameters: Mapping[str, object]) -> bool:
    power = parameters.get("p")
    is_positive = isinstance(power, Real) and float(power) > 0
    return metric == "minkowski" and len(parameters) == 1 and is_positive


PARAMETERS = Parameters(metric=tuple(_ALIASES), metric_params=(DICT, None), n_jobs=NUMBER_OR_NONE)
PARAMETERS_WITH_PRECOMPUTED = PARAMETERS.plus(metric=(*_ALIASES, PRECOMPUTED.name))
# The GPU chooses its own, whose result is the same as that of each of these.
ALGORITHMS = ("auto", "ball_tree", "brute", "kd_tree")
SUPPORTED_METRIC = FallbackRule(
    "metric",
    lambda metric: not _is_supported(metric),
    "other than Euclidean, Manhattan, Chebyshev, Minkowski, cosine or haversine",
    "use metric='minkowski', 'euclidean', 'manhattan', 'chebyshev', 'cosine' or 'haversine'",
)
ONLY_MINKOWSKI_P = FallbackRule(
    "metric_params",
    lambda given: isinstance(given, dict) and given.keys() - {"p"},
    "other than `p`",
    "scale the columns instead of weighting them",
)
# For estimators that also take a matrix of distances.
RULES_WITH_PRECOMPUTED = (
    FallbackRule(
        "metric",
        lambda metric: not (_is_supported(metric) or str(metric) == PRECOMPUTED.name),
        "other than Euclidean, Manhattan, Chebyshev, Minkowski, cosine, haversine or precomputed",
        f"{SUPPORTED_METRIC.hint}, or pass the distances with metric='precomputed'",
    ),
    replace(
        ONLY_MINKOWSKI_P,
        refuses=lambda given: isinstance(given, dict) and given,
        refused="other than Minkowski's `p`",
        when=lambda model: not _is_minkowski_p(model.metric, model.metric_params),
    ),
)
