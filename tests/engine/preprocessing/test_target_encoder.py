import numpy as np
import pandas as pd
import pytest
from parity import Pair, assert_same, outcome, records
from releases import RELEASE
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, LeaveOneOut, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
from verified import outcomes, verifying

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.preprocessing import target_encoder
from pytest_gpuaccel.engine.primitives import blocks

takes_splitters = pytest.mark.skipif(RELEASE < (1, 9), reason="cv must be a number")
rng = np.random.default_rng(0)
X = rng.integers([2, 7, 50], size=(121, 3))
NAMES = np.array(["pear", "fig", "apple", "date"])
TARGETS = {
    "continuous": rng.normal(size=121) + 1e3,
    "constant": np.full(121, 0.5),
    "binary": rng.random(121) < 0.3,
    "multiclass": rng.integers(4, size=121) * 3,
    "whole floats": rng.integers(3, size=121).astype(float),
    "text": pd.Series(NAMES[rng.integers(4, size=121)]),
    "list": NAMES[rng.integers(2, size=121)].tolist(),
    "column": rng.integers(2, size=(121, 1)),
    "rare class": np.r_[2, np.arange(120) % 2],
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("smooth", ["auto", 0, 4.5])
def test_every_kind_of_target_is_cross_fitted_on_sklearns_folds(target, smooth, backend):
    pair = Pair(TargetEncoder(smooth=smooth, random_state=3), backend, 1e-12)
    pair.call("fit_transform", X, TARGETS[target])
    pair.call("transform", X + 1)


@pytest.mark.parametrize("target", ["continuous", "multiclass"])
def test_text_missing_and_unknown_values_in_blocks_of_columns(target, backend, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 15_000)
    frame = pd.DataFrame({"a": NAMES[X[:, 1] % 4], "b": X[:, 1], "c": X[:, 0] * 0.5})
    frame.loc[::9, ["a", "c"]] = np.nan
    for categories in ("auto", [["fig", "pear"], [1, 2, 5, 9], [0.5, np.nan]]):
        pair = Pair(TargetEncoder(categories, shuffle=False), backend, 1e-12)
        pair.call("fit", frame, TARGETS[target])
        pair.call("fit_transform", frame, TARGETS[target])
        pair.call("transform", frame.replace("fig", "lime"))


@pytest.mark.parametrize("target", ["continuous", "multiclass"])
def test_the_global_generator_is_drawn_from_as_sklearn_does(target, backend):
    def encode():
        np.random.seed(0)
        return TargetEncoder().fit_transform(X, TARGETS[target]), np.random.random()

    expected = encode()
    with verifying(backend) as ledger:
        assert_same(encode(), expected, 1e-12)
    assert outcomes(ledger) == ["same"]


def test_folds_that_are_not_shuffled_are_verified_without_a_seed(backend):
    with verifying(backend) as ledger:
        outcome(lambda: TargetEncoder(shuffle=False).fit_transform(X, TARGETS["continuous"]))
    assert outcomes(ledger) == ["same"]


@takes_splitters
def test_two_splitters_run_on_the_gpu_and_others_fall_back(backend):
    y = TARGETS["binary"]
    for cv in (KFold(4), StratifiedKFold(3, shuffle=True, random_state=1)):
        Pair(TargetEncoder(cv=cv), backend, 1e-12).call("fit_transform", X, y)
    with verifying(backend) as ledger:
        TargetEncoder(cv=KFold(shuffle=True)).fit_transform(X, y)
    assert outcomes(ledger) == ["unverifiable"]
    with profile(mode="gpu", backend=backend) as result:
        TargetEncoder(cv=LeaveOneOut()).fit_transform(X[:9], y[:9])
    assert records(result) == {"TargetEncoder.fit_transform cpu:unsupported-parameter": 1}


@pytest.mark.parametrize(
    ("parameters", "y"),
    [
        ({"cv": 500}, TARGETS["continuous"]),
        ({"cv": 100}, TARGETS["multiclass"]),
        ({"smooth": -1}, TARGETS["binary"]),
        ({}, np.c_[TARGETS["binary"], TARGETS["binary"]]),
        ({}, np.r_[np.nan, np.ones(120)]),
        ({}, None),
        ({"target_type": "continuous"}, np.arange(121, dtype=np.uint8)),
    ],
)
def test_bad_folds_and_targets_get_sklearns_exception(parameters, y, backend):
    expected, _ = outcome(lambda: TargetEncoder(**parameters).fit_transform(X, y))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: TargetEncoder(**parameters).fit_transform(X, y))
    assert isinstance(expected, Exception)
    assert (type(actual), str(actual)) == (type(expected), str(expected))


def test_an_encoding_that_has_seen_its_own_target_is_a_difference(backend, monkeypatch):
    def leaking(job, X, y):
        target_encoder.fit(job, X, y)
        return target_encoder.transform(job, X)

    monkeypatch.setitem(target_encoder.SPECS[0].methods, "fit_transform", leaking)
    with verifying(backend) as ledger:
        TargetEncoder().fit_transform(X, TARGETS["continuous"])
    assert outcomes(ledger) == ["differs"]


def test_in_a_pipeline_only_what_transform_can_make_again_stays_on_the_device(backend):
    pipeline = make_pipeline(TargetEncoder(), Ridge())
    with profile(mode="gpu", backend=backend) as fitting:
        pipeline.fit(X, TARGETS["continuous"])
    with profile(mode="gpu", backend=backend) as predicting:
        pipeline.predict(X)
    assert predicting.transfers.bytes_from_gpu < X.nbytes < fitting.transfers.bytes_from_gpu


@pytest.mark.gpu
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_many_rows_and_categories(n_classes):
    rows = rng.integers([2, 100, 50_000], size=(200_000, 3))
    y = rng.integers(n_classes, size=len(rows)) if n_classes else rng.normal(size=len(rows))
    pair = Pair(TargetEncoder(random_state=0), "cupy", 1e-10)
    pair.call("fit_transform", rows, y)
    pair.call("transform", rows + 1)
