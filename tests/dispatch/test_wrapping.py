"""Wrapped classes behave as unwrapped ones, and no method escapes."""

import functools
import inspect
import subprocess
import sys
import warnings
from unittest import mock

import cloudpickle
import numpy as np
import pytest
import sklearn
from parity import records
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_gpuaccel import profile

X = np.random.default_rng(0).normal(size=(20, 3))
y = X[:, 0]

DESCRIBE_ALL = """
import inspect, sys
from sklearn.utils import all_estimators
if sys.argv[1] == "before":
    import pytest_gpuaccel; pytest_gpuaccel.install(mode="predict")
classes = all_estimators()
if sys.argv[1] == "after":
    import pytest_gpuaccel; pytest_gpuaccel.install(mode="predict")
for name, cls in classes:
    for method in ("fit", "predict", "predict_proba", "transform", "score", "set_fit_request"):
        if function := getattr(cls, method, None):
            names = list(inspect.signature(function).parameters)
            print(name, method, names, function.__name__, len(function.__doc__ or ""))
"""


def test_every_signature_name_and_docstring_is_sklearns_in_any_import_order():
    unwrapped, before, after = (
        subprocess.check_output([sys.executable, "-c", DESCRIBE_ALL, order], text=True)
        for order in ("never", "before", "after")
    )
    assert unwrapped.count("\n") > 500
    assert before == unwrapped
    assert after == unwrapped


def test_identity_conditions_and_routing_are_sklearns(predicted):
    model = clone(Ridge(alpha=2))
    assert (type(model), repr(model)) == (Ridge, "Ridge(alpha=2)")
    assert not hasattr(make_pipeline(model), "predict_proba")
    assert "sample_weight" in inspect.signature(model.fit).parameters
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(model.set_fit_request(sample_weight=True))
        pipeline.fit(X, y, sample_weight=np.r_[0, np.ones(19)])
    np.testing.assert_allclose(model.coef_, Ridge(alpha=2).fit(X[1:], y[1:]).coef_)


def test_a_mixin_shared_with_other_objects_counts_only_for_estimators(predicted):
    class Fits:
        def fit(self, X):
            return self

    class Model(Fits, BaseEstimator):
        pass

    Fits().fit(X)
    Model().fit(X)
    assert records(predicted) == {"Model.fit cpu:no-implementation": 1}


def double(self, X):
    return 2 * X


@pytest.mark.parametrize(
    "method",
    [
        functools.partialmethod(double),
        functools.singledispatchmethod(double),
        functools.lru_cache(double),
        staticmethod(lambda X: 2 * X),
        classmethod(double),
        property(lambda self: functools.partial(double, self)),
    ],
    ids=lambda method: type(method).__name__,
)
def test_a_method_that_is_no_plain_function_counts(method, predicted):
    model = type("Model", (BaseEstimator,), {"predict": method})()
    assert model.predict(2) == 4
    assert records(predicted) == {"Model.predict cpu:no-implementation": 1}


def test_such_methods_keep_their_other_uses(predicted):
    class Model(BaseEstimator):
        predict = staticmethod(lambda X: 2 * X)
        fit_cached = functools.lru_cache(double)

        @property
        def predict_proba(self):
            raise AttributeError

        def staged_predict(self, **options):
            return (yield options)

    assert Model.predict(2) == 4
    assert Model().fit_cached.cache_info().hits == 0
    assert list(inspect.signature(Model().predict).parameters) == ["X"]
    assert not hasattr(Model(), "predict_proba")
    stages = Model().staged_predict(a=1)
    assert next(stages) == {"a": 1}
    with pytest.raises(StopIteration, match="sent"):
        stages.send("sent")


def test_a_subclass_hook_that_skips_super_hides_nothing(predicted):
    class Base(BaseEstimator):
        def __init_subclass__(cls, flavour=None):
            cls.flavour = flavour

    class Model(Base, flavour="plain"):
        def fit(self, X):
            return self

    assert Model().fit(X).flavour == "plain"
    assert predicted.cpu_calls == 1


def test_a_method_assigned_after_the_class_body_is_found(predicted):
    class Model(BaseEstimator):
        pass

    Model.predict = lambda self, X: X
    with profile():
        Model().predict(X)
    assert records(predicted) == {"Model.predict cpu:no-implementation": 1}


@pytest.mark.parametrize(
    "bases", [(TransformerMixin, BaseEstimator), (BaseEstimator, TransformerMixin)]
)
def test_set_output_works_in_either_order_of_bases(bases, predicted):
    class Model(*bases):
        def transform(self, X):
            return X

        def get_feature_names_out(self):
            return list("abc")

    assert list(Model().set_output(transform="pandas").transform(X)) == list("abc")
    assert predicted.cpu_calls == 1


def test_a_warnings_stacklevel_still_reaches_the_caller(predicted):
    class Model(BaseEstimator):
        def fit(self):
            warnings.warn("mind", stacklevel=2)

    with pytest.warns(UserWarning, match="mind") as caught:
        Model().fit()
    assert caught[0].filename == __file__


def test_a_mock_keeps_working_and_leaves_the_wrapper_behind(predicted):
    with mock.patch.object(Ridge, "fit", autospec=True, side_effect=Ridge.fit) as spy, profile():
        Ridge().fit(X, y)
        assert Ridge.fit.call_count == spy.call_count == 1
    Ridge().fit(X, y)
    assert records(predicted) == {"Ridge.fit gpu": 2}


@pytest.mark.parametrize("on_class", [False, True])
@pytest.mark.parametrize("name", ["predict", "_decision_function"])
def test_a_gpu_call_never_skips_a_patched_method(on_class, name):
    model = Ridge().fit(X, y)
    with (
        profile(mode="gpu", backend="standin") as result,
        mock.patch.object(Ridge if on_class else model, name, return_value=y),
    ):
        assert model.score(X, y) == 1
    assert records(result) == {"Ridge.score cpu:subclass": 1}


LOAD_WITHOUT_US = """
import pickle, sys
sys.modules["pytest_gpuaccel"] = None
model = pickle.load(sys.stdin.buffer)
class Child(type(model)): pass
print(model.transform(2), Child().transform(3))
"""


def test_a_cloudpickled_local_class_loads_without_this_package(predicted):
    class Doubles(BaseEstimator):
        def __init_subclass__(cls):
            pass

        def transform(self, X):
            return self.predict(X)

        predict = staticmethod(lambda X: 2 * X)

    command = [sys.executable, "-c", LOAD_WITHOUT_US]
    assert subprocess.check_output(command, input=cloudpickle.dumps(Doubles())).split() == [
        b"4",
        b"6",
    ]


def test_nothing_is_recorded_or_dispatched_outside_a_scope():
    with profile(mode="gpu", backend="standin") as result:
        pass
    with mock.patch("standin.NumpyDevice.upload") as upload:
        StandardScaler().fit(X)
    upload.assert_not_called()
    assert records(result) == {}


def test_methods_bound_and_classes_imported_before_wrapping_count(project):
    project.write("", "conftest.py")
    project.write(
        """
        import functools
        model = cpu()
        predict, table = model.predict, {"f": model.predict}
        later = functools.partial(model.predict, X)

        @pytest.mark.require_gpu(0)
        @pytest.mark.parametrize("given", [model.predict], ids=["bound"])
        def test_a(given):
            predict(X), table["f"](X), later(), given(X)
        """
    )
    result = project.run(fresh=True)
    result.stdout.fnmatch_lines(["Ridge.predict * - * - * 4 *"])
