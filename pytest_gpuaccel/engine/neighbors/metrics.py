"""The metrics that the GPU measures by, and the rules that refuse the others."""

from __future__ import annotations

import math
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.parameters import DICT, NUMBER_OR_NONE, Parameters
from pytest_gpuaccel.engine.spec import FallbackRule

# As metrics.cuh numbers them.
METRICS = ("euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "precomputed")

_NAMES = {
    **dict.fromkeys(("euclidean", "l2"), "euclidean"),
    **dict.fromkeys(("manhattan", "cityblock", "l1"), "manhattan"),
    **dict.fromkeys(("chebyshev", "infinity"), "chebyshev"),
    "minkowski": "minkowski",
    "cosine": "cosine",
}
_BY_POWER = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


class Metric(NamedTuple):
    name: str
    power: float = 2.0

    def reduced(self, distances: HostArray) -> HostArray:
        with np.errstate(over="ignore"):
            return distances**self.power if self.name in ("euclidean", "minkowski") else distances


# Each query is a row of its distances to the points.
PRECOMPUTED = Metric("precomputed")


def named_metric(name: str, parameters: dict[str, Any] | None) -> Metric:
    if name == PRECOMPUTED.name:
        return PRECOMPUTED
    if _NAMES[name] != "minkowski":
        return Metric(_NAMES[name])
    power = float((parameters or {}).get("p", 2))
    return Metric(_BY_POWER[power]) if power in _BY_POWER else Metric("minkowski", power)


def fitted_metric(neighbors_model: Any) -> Metric:
    return named_metric(neighbors_model.effective_metric_, neighbors_model.effective_metric_params_)


def _is_known(metric: Any) -> bool:
    return isinstance(metric, str) and metric in _NAMES


def _is_power(metric: Any, parameters: dict[str, Any]) -> bool:
    power = parameters.get("p")
    is_positive = isinstance(power, Real) and float(power) > 0
    return metric == "minkowski" and len(parameters) == 1 and is_positive


PARAMETERS = Parameters(metric=tuple(_NAMES), metric_params=(DICT, None), n_jobs=NUMBER_OR_NONE)
PARAMETERS_WITH_PRECOMPUTED = PARAMETERS.plus(metric=(*_NAMES, PRECOMPUTED.name))
# The GPU searches in one way, and finds what each of these does.
ALGORITHMS = ("auto", "ball_tree", "brute", "kd_tree")
KNOWN_METRIC = FallbackRule(
    "metric",
    lambda metric: not _is_known(metric),
    "other than Euclidean, Manhattan, Chebyshev, Minkowski or cosine",
    "use metric='minkowski', 'euclidean', 'manhattan', 'chebyshev' or 'cosine'",
)
ONLY_POWER = FallbackRule(
    "metric_params",
    lambda given: isinstance(given, dict) and given.keys() - {"p"},
    "other than `p`",
    "scale the columns instead of weighting them",
)
# For estimators that also take a matrix of distances.
RULES_WITH_PRECOMPUTED = (
    FallbackRule(
        "metric",
        lambda metric: not (_is_known(metric) or str(metric) == PRECOMPUTED.name),
        "other than Euclidean, Manhattan, Chebyshev, Minkowski, cosine or precomputed",
        f"{KNOWN_METRIC.hint}, or pass the distances with metric='precomputed'",
    ),
    replace(
        ONLY_POWER,
        refuses=lambda given: isinstance(given, dict) and given,
        refused="other than Minkowski's `p`",
        when=lambda model: not _is_power(model.metric, model.metric_params),
    ),
)
