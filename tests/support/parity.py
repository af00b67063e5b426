"""Comparing an estimator under dispatch with the same estimator on scikit-learn."""

import copy
import tracemalloc
import warnings
from types import GeneratorType

import numpy as np
from families import traits_of
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from verified import verifying

import pytest_gpuaccel
from pytest_gpuaccel.dispatch.nesting import computes_nothing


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
    if _is_object_table(expected) and _cells(actual) == _cells(expected):
        return  # equal to the last bit, which takes minutes to find out cell by cell
    if (parts := _parts(expected)) is not None:
        assert _parts(actual).keys() == parts.keys(), what
        for name, part in _parts(actual).items():
            assert_same(part, parts[name], tolerance, f"{what}.{name}")
        return
    if not isinstance(expected, np.ndarray | np.generic | float):
        assert actual is expected or actual == expected or repr(actual) == repr(expected), what
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    if expected.dtype.kind == "f":
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        limit = tolerance * max(scale, 1e-1)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=limit, err_msg=what)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=what)


def _is_object_table(value):
    return isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 2


def _cells(table):
    cells = table.ravel().tolist()
    return table.dtype, table.shape, list(map(type, cells)), cells


def _parts(value):
    """By name, for what is compared piece by piece."""
    if isinstance(value, list | tuple) or (getattr(value, "dtype", None) == "O" and value.ndim):
        return dict(enumerate(value))
    if isinstance(value, np.ndarray) and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    if isinstance(value, dict) and any(isinstance(each, np.ndarray) for each in value.values()):
        return value
    if isinstance(value, np.random.RandomState):
        return dict(enumerate(value.get_state()))
    if isinstance(value, BaseEstimator) or hasattr(value, "update_params"):  # or an optimizer
        return vars(value)
    if sparse.issparse(value):
        return {name: getattr(value, name) for name in ("shape", "data", "indices", "indptr")}
    if hasattr(value, "raw_left_cat_bitsets"):
        return vars(value) | {"nodes": [value.nodes[name] for name in value.nodes.dtype.names]}
    if hasattr(value, "closs"):
        return {name: getattr(value, name) for name in ("constant_hessian", "n_classes")}
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if hasattr(value, "query_radius"):
        return dict(enumerate(value.get_arrays()[:2]))
    if hasattr(value, "children_left"):
        state = value.__getstate__()
        nodes = state.pop("nodes")
        fields = {name: nodes[name] for name in nodes.dtype.names}
        # scikit-learn leaves this one unset in leaves.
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


def layout_of(value):
    """Its type, and an array's dtype and shape."""
    if isinstance(value, list | tuple):
        return type(value), [layout_of(each) for each in value]
    return type(value), getattr(value, "dtype", None), getattr(value, "shape", None)


def form_of(value):
    """As `layout_of`, without the sizes: another fit can have more support vectors or trees."""
    return type(value), getattr(value, "dtype", None), getattr(value, "ndim", None)


def peak_bytes(call, backend):
    """Of the host's memory, in a second call. It includes the stand-in's."""
    with pytest_gpuaccel.profile(mode="gpu", backend=backend) as result:
        call()
        tracemalloc.start()
        try:
            call()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert result.pct == 100
    return peak


def assert_same_on_new_rows(model, backend, tolerance, method, X, y, rows, **fit_arguments):
    """For fits that take other steps to the same model. Gives the one that the GPU fitted."""
    ours, theirs = clone(model), clone(model)
    with warnings.catch_warnings(action="ignore"):
        expected = getattr(theirs.fit(X, y, **fit_arguments), method)(rows)
        with pytest_gpuaccel.profile(mode="gpu", backend=backend) as result:
            actual = getattr(ours.fit(X, y, **fit_arguments), method)(rows)
    assert result.pct == 100, records(result)
    assert_same(actual, expected, tolerance, method)
    return ours


def completed(result):
    """A generator computes only as it is read."""
    return list(result) if isinstance(result, GeneratorType) else result


def outcome(function):
    """What it returned or raised, and what it warned of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        # SciPy's, about an option that scikit-learn 1.7 passes it.
        warnings.filterwarnings("ignore", ".*`iprint`", DeprecationWarning)
        # NumPy's, about a function that gradient boosting calls before scikit-learn 1.10.
        warnings.filterwarnings("ignore", "numpy.isfortran is deprecated", DeprecationWarning)
        # NumPy's, where rounding has left a covariance of scikit-learn's asymmetric.
        warnings.filterwarnings("ignore", "covariance is not symmetric", RuntimeWarning)
        try:
            result = completed(function())
        except Exception as error:
            result = error
    return result, [(each.category, str(each.message)) for each in caught]


class Pair:
    """Two copies of an estimator. Each call goes to both, and must come out the same."""

    def __init__(self, estimator, backend, tolerance, ignore=()):
        self.gpu, self.cpu = clone(estimator), clone(estimator)
        self.backend, self.tolerance, self.ignore = backend, tolerance, ignore

    def call(self, method, *args, **kwargs):
        ours, theirs = copy.deepcopy((args, kwargs)), copy.deepcopy((args, kwargs))
        if not getattr(self.gpu, "copy", True) or kwargs.get("copy") is False:
            args, kwargs = ours
        expected, expected_warnings = outcome(
            lambda: getattr(self.cpu, method)(*theirs[0], **theirs[1])
        )
        with pytest_gpuaccel.profile(mode="gpu", backend=self.backend) as result:
            actual, actual_warnings = outcome(lambda: getattr(self.gpu, method)(*args, **kwargs))
        assert not isinstance(expected, Exception), expected
        recorded = {f"{type(self.gpu).__name__}.{method} gpu": 1}
        assert records(result) == ({} if computes_nothing(self.gpu, method) else recorded), (
            result.to_dict()
        )
        assert actual_warnings == expected_warnings
        if expected is self.cpu:
            assert actual is self.gpu
        else:
            assert_same(actual, expected, self.tolerance, method)
        assert_same_state(self.gpu, self.cpu, self.tolerance, self.ignore)
        return actual


class JudgedPair(Pair):
    """For fits that can rightly differ in any value, which --gpu-verify's judges then compare."""

    def call(self, method, *args, **kwargs):
        theirs = copy.deepcopy((args, kwargs))
        expected, expected_warnings = outcome(
            lambda: getattr(self.cpu, method)(*theirs[0], **theirs[1])
        )
        with verifying(self.backend) as ledger:
            actual, actual_warnings = outcome(lambda: getattr(self.gpu, method)(*args, **kwargs))
        assert not isinstance(expected, Exception), expected
        assert [(each.target, each.reason) for each in ledger] == [("gpu", None)]
        assert (ledger.differences, actual_warnings) == ({}, expected_warnings)
        assert form_of(actual) == form_of(expected)
        states = [{k: form_of(v) for k, v in vars(m).items()} for m in (self.gpu, self.cpu)]
        assert states[0] == states[1]
        return actual


def pair_of(model, backend, dtype="float64", at_least=0):
    """As strict as its traits allow, or as `at_least` does."""
    traits = traits_of(model)
    kind = JudgedPair if traits.judged else Pair
    ignore = traits.ignore + (traits.ignore_in_float32 if dtype == "float32" else ())
    return kind(model, backend, max(traits.tolerance[dtype], at_least), ignore)
