"""The metrics that scikit-learn's functions take by name, and those of them that the GPU has."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from joblib import effective_n_jobs

from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import unsupported_setting
from pytest_gpuaccel.results.records import Reason

# By name, what tells whether the GPU takes an option's value.
Options: TypeAlias = Mapping[str, Callable[[Any], bool]]

_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
_BY_POWER = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
# scikit-learn leaves these to SciPy, which takes no sparse input.
_OF_SCIPY = ("chebyshev", "minkowski", "sqeuclidean")
DISTANCES = ("euclidean", "manhattan", "cosine", *_OF_SCIPY, *_ALIASES)
DISTANCES_IN_WORDS = "Euclidean, Manhattan, Chebyshev, Minkowski"
_HINT = "use metric='euclidean', 'manhattan', 'chebyshev', 'minkowski' or 'cosine'"


def is_number(value: object) -> bool:
    return isinstance(value, Real | np.bool_)


_OPTIONS: dict[str, Options] = {
    **dict.fromkeys(("euclidean", "l2", "nan_euclidean"), {"squared": is_number}),  # noqa: RUF024
    "minkowski": {"p": lambda p: is_number(p) and p > 0},
}
# What `pairwise_distances_chunked` takes for itself.
CHUNK_OPTIONS: Options = {
    "n_jobs": lambda value: value is None or isinstance(value, Integral),
    "working_memory": lambda value: value is None or (is_number(value) and value >= 0),
}


class Metric(NamedTuple):
    """One of `TERMS` in distances.py, or "cosine" or "precomputed"."""

    name: str
    # Minkowski's `p`.
    power: float = 2.0
    # Whether a Euclidean distance is left without its root.
    is_squared: bool = False


def named_metric(name: str, options: Mapping[str, Any]) -> Metric:
    """Return the metric for scikit-learn's name and options."""
    if name == "sqeuclidean":
        return Metric("euclidean", is_squared=True)
    if name != "minkowski":
        return Metric(_ALIASES.get(name, name), is_squared=bool(options.get("squared")))
    power = float(options.get("p", 2))
    return Metric(_BY_POWER[power]) if power in _BY_POWER else Metric(name, power)


def check_metric(
    name: object,
    options: Mapping[str, object],
    known: tuple[str, ...],
    others: Options | None = None,
) -> Reason | None:
    """Return the reason for a metric that is not `known`, or for an option that the GPU lacks."""
    if not (isinstance(name, str) and name in known):
        return unsupported_setting("metric", name, _HINT)
    return check_options(options, {**_OPTIONS.get(name, {}), **(others or {})})


def check_options(given: Mapping[str, object], known: Options) -> Reason | None:
    """Return the reason for the first option whose name or value is not known."""
    for name, value in given.items():
        if name not in known or not known[name](value):
            return unsupported_setting(name, value, "check the value, or leave it out")
    return None


def takes_sparse(name: str) -> bool:
    """Tell whether `pairwise_distances` takes sparse input with this metric."""
    return name not in (*_OF_SCIPY, "nan_euclidean")


def is_parallel(n_jobs: int | None) -> bool:
    """Tell whether scikit-learn would share the columns of its result among threads."""
    if n_jobs == 0:
        raise RefusedInput
    return effective_n_jobs(n_jobs) > 1


def result_dtype(name: str, dtype: np.dtype[Any], n_jobs: int | None = None) -> np.dtype[Any]:
    """Return the dtype of `pairwise_distances` for input of that dtype."""
    is_float64 = name in _OF_SCIPY or _ALIASES.get(name, name) == "manhattan"
    return np.dtype(np.float64) if not is_parallel(n_jobs) and is_float64 else dtype
