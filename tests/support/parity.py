"""Comparing an estimator under dispatch with the same estimator on stock scikit-learn."""

import copy
import warnings

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone

import pytest_gpuaccel

# Relative to each result's largest value. docs/faithfulness.md states these.
TOLERANCE = {"float64": 1e-8, "float32": 2e-4}
ITERATIVE_TOLERANCE = {"float64": 1e-6, "float32": 5e-3}


def records(result):
    """A profile's calls, as {"Estimator.method target[:code]": count}."""
    return tally(result.to_dict()["calls"])


def tally(calls):
    counts = {}
    for call in calls:
        code = f":{call['reason']['code']}" if call["reason"] else ""
        key = f"{call['estimator']}.{call['method']} {call['target']}{code}"
        counts[key] = counts.get(key, 0) + call["count"]
    return counts


def assert_same(actual, expected, tolerance, what="result"):
    assert type(actual) is type(expected), f"{what}: {type(actual)} is not {type(expected)}"
    if hasattr(expected, "columns"):
        assert list(actual.columns) == list(expected.columns), what
        assert list(getattr(actual, "index", ())) == list(getattr(expected, "index", ())), what
        actual, expected = actual.to_numpy(), expected.to_numpy()
    if (parts := _parts(expected)) is not None:
        assert _parts(actual).keys() == parts.keys(), what
        for name, part in _parts(actual).items():
            assert_same(part, parts[name], tolerance, f"{what}.{name}")
        return
    if not isinstance(expected, np.ndarray | np.generic | float):
        assert actual == expected or repr(actual) == repr(expected), what
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    if expected.dtype.kind == "f":
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        limit = tolerance * max(scale, 1e-1)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=limit, err_msg=what)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=what)


def _parts(value):
    """By name, for what is compared piece by piece."""
    if isinstance(value, list | tuple) or (getattr(value, "dtype", None) == "O" and value.ndim):
        return dict(enumerate(value))
    if isinstance(value, np.random.RandomState):
        return dict(enumerate(value.get_state()))
    if isinstance(value, BaseEstimator):
        return vars(value)
    if sparse.issparse(value):
        return {name: getattr(value, name) for name in ("shape", "data", "indices", "indptr")}
    if hasattr(value, "query_radius"):
        return dict(enumerate(value.get_arrays()[:2]))
    if hasattr(value, "children_left"):
        state = value.__getstate__()
        nodes = state.pop("nodes")
        fields = {name: nodes[name] for name in nodes.dtype.names}
        # Stock leaves this one unset in leaves.
        return (
            state
            | fields
            | {"missing_go_to_left": nodes["missing_go_to_left"][nodes["left_child"] > 0]}
        )
    return None


def assert_same_state(actual, expected, tolerance, ignore=()):
    assert vars(actual).keys() == vars(expected).keys()
    for name, value in vars(expected).items():
        if name not in ignore:
            assert_same(vars(actual)[name], value, tolerance, name)


def outcome(function):
    """What it returned or raised, and what it warned of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        # SciPy's, about an option that scikit-learn 1.7 passes it.
        warnings.filterwarnings("ignore", ".*`iprint`", DeprecationWarning)
        try:
            result = function()
        except Exception as error:
            result = error
    return result, [(each.category, str(each.message)) for each in caught]


class Pair:
    """Two copies of an estimator. Each call goes to both, and must come out the same."""

    def __init__(self, estimator, backend, tolerance, ignore=()):
        self.gpu, self.stock = clone(estimator), clone(estimator)
        self.backend, self.tolerance, self.ignore = backend, tolerance, ignore

    def call(self, method, *args, **kwargs):
        ours, theirs = copy.deepcopy((args, kwargs)), copy.deepcopy((args, kwargs))
        if not getattr(self.gpu, "copy", True) or kwargs.get("copy") is False:
            args, kwargs = ours
        expected, expected_warnings = outcome(
            lambda: getattr(self.stock, method)(*theirs[0], **theirs[1])
        )
        with pytest_gpuaccel.profile(mode="gpu", backend=self.backend) as result:
            actual, actual_warnings = outcome(lambda: getattr(self.gpu, method)(*args, **kwargs))
        assert not isinstance(expected, Exception), expected
        assert records(result) == {f"{type(self.gpu).__name__}.{method} gpu": 1}, result.to_dict()
        assert actual_warnings == expected_warnings
        if expected is self.stock:
            assert actual is self.gpu
        else:
            assert_same(actual, expected, self.tolerance, method)
        assert_same_state(self.gpu, self.stock, self.tolerance, self.ignore)
        return actual
