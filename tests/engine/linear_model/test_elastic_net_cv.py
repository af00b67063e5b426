"""LassoCV and ElasticNetCV, whose paths take scikit-learn's own steps."""

import numpy as np
import pytest
from parity import Pair, assert_same, outcome, records
from releases import RELEASE, before, since
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNetCV, LassoCV
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from verified import agreeing_on_the_gpu, judged

from pytest_gpuaccel import profile
from pytest_gpuaccel.compat.swapping import SwapError, with_globals
from pytest_gpuaccel.engine.linear_model.cv import enet_paths


def problem(rows=60, columns=6):
    """Correlated columns away from zero, of which one is constant."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) / 2 + 1
    X[:, 2] = 0
    return X, X[:, :4] @ [1, -2, 0, 0.5] + rng.normal(size=rows)


def grid(n_alphas):
    return {"alphas" if RELEASE >= (1, 7) else "n_alphas": n_alphas}


X, y = problem()
WEIGHTS = np.arange(len(y)) % 4 / 2
FEW = {**grid(4), "eps": 0.02, "cv": 2}


class BySign:
    """A splitter that reads the values, and gives masks."""

    def split(self, X, y, groups=None):
        is_high = np.asarray(X)[:, 0] > 1
        return [(is_high, ~is_high), (~is_high, is_high)]

    def get_n_splits(self, *_):
        return 2


SETTINGS = {
    "ratios": {"l1_ratio": [0.2, 1]},
    "positive": {"positive": True},
    "no intercept": {"fit_intercept": False},
    "given alphas": {"alphas": [0.1, 1, 0.01]},
    "random order": {"selection": "random", "random_state": 0, "l1_ratio": [0.5, 0.9]},
    "a shared generator": {"selection": "random", "random_state": np.random.RandomState(0)},
    "shuffled": {"cv": ShuffleSplit(2, train_size=0.5, test_size=0.2, random_state=0)},
    "time series": {"cv": TimeSeriesSplit(2)},
    "repeated rows": {"cv": [([*range(30), *range(10)], [*range(25, 60), 59])]},
}


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("case", SETTINGS)
def test_the_errors_along_the_path_are_sklearns(case, weights, backend):
    model = ElasticNetCV(**FEW | SETTINGS[case])
    pair = Pair(model, backend, 1e-9, ignore=("cv",))
    pair.call("fit", X, y, sample_weight=weights)


def test_a_users_splitter_sees_the_data(backend):
    Pair(LassoCV(**FEW | {"cv": BySign()}), backend, 1e-9, ignore=("cv",)).call("fit", X, y)


@pytest.mark.parametrize("selection", ["cyclic", "random"])
def test_a_path_goes_on_where_its_launch_stopped(selection, backend, monkeypatch):
    model, data = LassoCV(**FEW, selection=selection, random_state=0), problem(50, 40)
    with profile(mode="gpu", backend=backend):
        whole = clone(model).fit(*data)
    monkeypatch.setattr(enet_paths, "_WORK_PER_LAUNCH", 1)
    monkeypatch.setattr(enet_paths, "_MEMORY_SHARE", 1 << 60)
    assert_same(Pair(model, backend, 1e-9).call("fit", *data), whole, 0)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
def test_proximal_steps_find_every_folds_path(form, backend, monkeypatch):
    monkeypatch.setattr(enet_paths, "PATH_GRAM_LIMIT", 0)
    monkeypatch.setattr(enet_paths, "_FISTA_RUN", 2)
    model = ElasticNetCV(**FEW | grid(3), l1_ratio=[0.3, 1], tol=1e-9, max_iter=10_000)
    Pair(model, backend, 1e-6).call("fit", form(X), y, sample_weight=WEIGHTS)


def test_each_unfinished_solve_warns(backend):
    model = LassoCV(alphas=[0.1, 0.01], cv=2, max_iter=1, tol=1e-12)
    theirs, expected = outcome(lambda: clone(model).fit(X, y))
    with profile(mode="gpu", backend=backend) as result:
        ours, found = outcome(lambda: clone(model).fit(X, y))
    assert result.pct == 100
    assert [each[0] for each in found] == [each[0] for each in expected] == [ConvergenceWarning] * 5
    assert_same(ours.mse_path_, theirs.mse_path_, 1e-9)


@since("1.9")
def test_a_path_without_l1_is_sklearns(backend):
    Pair(ElasticNetCV(l1_ratio=0, alphas=[1, 0.1, 0], cv=2), backend, 1e-9).call("fit", X, y)


@before("1.9")
@pytest.mark.filterwarnings("ignore")
def test_a_path_without_l1_falls_back(backend):
    with profile(mode="gpu", backend=backend) as result:
        ElasticNetCV(l1_ratio=0, alphas=[1], cv=2).fit(X, y)
    assert records(result) == {"ElasticNetCV.fit cpu:unsupported-parameter": 1}


def test_a_fold_of_no_weight_gets_sklearns_error_and_the_same_draws(backend):
    def fit():
        generator = np.random.RandomState(0)
        model = LassoCV(**FEW | {"cv": KFold(2, shuffle=True, random_state=generator)})
        error, _ = outcome(lambda: model.fit(X, y, sample_weight=np.arange(len(y)) == 0))
        return isinstance(error, Exception), repr(error), generator.randint(1 << 30)

    expected = fit()
    with profile(mode="gpu", backend=backend):
        assert fit() == expected
    assert expected[0]


def test_a_step_that_scikit_learn_has_renamed_is_an_error():
    with pytest.raises(SwapError, match="does not use _renamed"):
        with_globals(problem, {"np": np, "_renamed": None})


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("mse_path_", lambda model: model.mse_path_ * 1.1),
        ("alpha_", lambda model: model.alphas_[0]),
    ],
)
def test_verification_catches_wrong_errors_and_a_wrong_choice(name, spoil):
    ours, theirs = (LassoCV(**FEW).fit(X, y) for _ in range(2))
    setattr(ours, name, spoil(ours))
    found = judged(ours, theirs, X, y)
    assert (found.outcome, name in found.cause) == ("differs", True)


def test_an_offset_in_float32_hides_no_wrong_errors():
    data = X.astype(np.float32), (y + 2e4).astype(np.float32)
    ours, theirs = (LassoCV(**FEW).fit(*data) for _ in range(2))
    ours.mse_path_ *= 1.5
    found = judged(ours, theirs, *data)
    assert (found.outcome, "mse_path_" in found.cause) == ("differs", True)


@pytest.mark.parametrize("kind", [LassoCV, ElasticNetCV])
def test_groups_are_routed_to_the_splitter(kind, backend):
    model, groups = kind(**FEW | {"cv": GroupKFold(3)}), np.arange(len(y)) % 5
    with profile(mode="gpu", backend=backend), pytest.raises(ValueError, match="routing"):
        model.fit(X, y, groups=groups)
    with config_context(enable_metadata_routing=True), agreeing_on_the_gpu(backend):
        model.fit(X, y, groups=groups)


def test_other_metadata_falls_back_with_a_hint_that_works(backend):
    with config_context(enable_metadata_routing=True):
        model = LassoCV(**FEW | {"cv": GroupKFold(3).set_split_request(groups="sites")})
        with profile(mode="gpu", backend=backend) as result:
            model.fit(X, y, sites=np.arange(len(y)) % 5)
    assert "cv=list(" in result.to_dict()["calls"][0]["reason"]["hint"]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "selection"),
    [
        ((20_000, 300), "cyclic"),
        ((2000, 70), "random"),
        ((80, 600), "cyclic"),
        ((60, 1300), "cyclic"),
    ],
)
def test_whole_paths_are_sklearns(shape, selection):
    data = problem(*shape)
    model = ElasticNetCV(l1_ratio=[0.5, 1], eps=0.01, selection=selection, random_state=0)
    with profile(mode="gpu", backend="cupy") as result:
        ours = clone(model).fit(*data)
    assert result.pct == 100
    assert_same(ours.mse_path_, model.fit(*data).mse_path_, 1e-6)


@pytest.mark.gpu
def test_a_path_too_wide_for_gram_matrices_passes_verification():
    with agreeing_on_the_gpu("cupy"):
        LassoCV(**grid(25), eps=0.1, cv=3).fit(*problem(100, 9000))
