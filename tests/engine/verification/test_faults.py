"""Proof that verification can fail: faults are put into every registered estimator.

The faulty backend computes with scikit-learn, so that the fault is all that is wrong with it.
"""

import copy
import warnings
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
import standin
from families import traits_of
from parity import completed
from samples import CLASSES, arguments, data_for, fitted, make, methods_of
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.manifold import TSNE, trustworthiness
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors
from sklearn.preprocessing import RobustScaler
from sklearn.svm import LinearSVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.validation import has_fit_parameter
from verified import judged, outcomes, verifying

from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import _sklearn
from pytest_gpuaccel.engine.linear_model import logistic_solvers

pytestmark = pytest.mark.filterwarnings("ignore")

# A change of outputs on held-out rows is material from this share of their spread.
MATERIAL = 0.05
USES = ("predict_proba", "decision_function", "predict", "transform", "kneighbors")
USES += ("score_samples", "mahalanobis")


@contextmanager
def faulty(given=lambda args, kwargs: (args, kwargs), model=None, result=lambda result: result):
    """Verification of a backend that spoils what it is given, the model, or the result."""

    def run(backend, call):
        args, kwargs = given(*copy.deepcopy((call.args, call.kwargs)))
        found = completed(call.stock(call.estimator, *args, **kwargs))
        if model:
            model(call.estimator)
        return result(found)

    with mock.patch.object(standin.StandinBackend, "run", run), verifying("standin") as ledger:
        yield ledger


def zero_a_column(args, kwargs):
    args[0].reshape(len(args[0]), -1)[:, -1] = 0
    return args, kwargs


def drop_rows(args, kwargs):
    """Others take their place, or the shapes alone would give it away."""
    kept = np.arange(len(args[0])) % (len(args[0]) // 2)
    return [each[kept] for each in args], {name: each[kept] for name, each in kwargs.items()}


def ignore_weights(args, kwargs):
    return args, {name: np.ones_like(each) for name, each in kwargs.items()}


def float_arrays(value, path=""):
    """Every fitted array of floats by its path, down to the nodes of the first tree."""
    if isinstance(value, np.ndarray):
        for name in value.dtype.names or ():
            yield from float_arrays(value[name], f"{path}.{name}")
        if value.dtype.kind == "f":
            yield path, value
    elif isinstance(value, list) and value:
        yield from float_arrays(value[0], path)
    elif hasattr(value, "children_left"):
        yield from ((f"{path}.{name}", getattr(value, name)) for name in ("value", "threshold"))
    elif not isinstance(value, type):
        for name, each in getattr(value, "__dict__", {}).items():
            yield from float_arrays(each, f"{path}.{name}")


def scaled(path):
    def spoil(model):
        dict(float_arrays(model))[path][...] *= 1.3

    return spoil


def table(result):
    result = result[0] if isinstance(result, tuple) else result
    result = result.toarray() if sparse.issparse(result) else np.asarray(result, float)
    return np.nan_to_num(result, neginf=-999).reshape(len(result), -1)


def is_material(wrong, right, X, held_out):
    """By what a user would see, with no help from the judges."""
    if hasattr(right, "embedding_"):
        kept = [trustworthiness(X, model.embedding_) for model in (right, wrong)]
        return kept[0] - kept[1] > MATERIAL
    if not (uses := [use for use in USES if hasattr(right, use)]):
        return adjusted_rand_score(right.labels_, wrong.labels_) < 1 - MATERIAL
    for use in uses:
        given = arguments(right, use, held_out, None)
        expected = table(getattr(right, use)(*given))
        try:
            found = table(getattr(wrong, use)(*given))
        except ValueError:
            return True
        if found.shape != expected.shape:
            return True
        if (abs(found - expected).mean(axis=0) > MATERIAL * expected.std(axis=0) + 1e-9).any():
            return True
    return False


def problem(name, dtype):
    model = make(name)
    X, y = data_for(model, rows=60, dtype=dtype)
    held_out = data_for(model, rows=120, dtype=dtype)[0][-30:]
    if name == "LabelEncoder":  # a rare label, which is lost with its row
        X[-1, 0], held_out = 9, X
    if name == "SimpleImputer":  # rows of nothing but what it has learnt
        held_out = np.full_like(held_out, model.missing_values)
    weights = np.random.default_rng(0).choice([0.2, 1.0, 5.0], len(X))
    weighted = {"sample_weight": weights} if has_fit_parameter(model, "sample_weight") else {}
    return model, X, y[: len(X)], held_out, weighted


@pytest.mark.parametrize("name", CLASSES)
def test_every_fault_in_a_fit_that_changes_its_outputs_is_a_difference(name):
    model, X, y, held_out, weighted = problem(name, np.float64)

    def fit():
        return clone(model).fit(*copy.deepcopy(arguments(model, "fit", X, y)), **weighted)

    with faulty() as ledger:
        right = fit()
    assert outcomes(ledger) == ["same"]
    faults = {each.__name__: {"given": each} for each in (zero_a_column, drop_rows, ignore_weights)}
    faults |= {path: {"model": scaled(path)} for path, _ in float_arrays(right)}
    material = {}
    for fault, spoil in faults.items():
        with faulty(**spoil) as ledger:
            wrong = fit()
        if is_material(wrong, right, X, held_out):
            material[fault] = outcomes(ledger)
    assert material == {fault: ["differs"] for fault in material}
    assert len(material) >= traits_of(name).min_material_faults, material


def with_one_row_replaced(result):
    """By the one that is farthest from it."""
    if isinstance(result, list):
        return [with_one_row_replaced(each) for each in result]
    if isinstance(result, tuple):
        return tuple(map(with_one_row_replaced, result))
    if np.isscalar(result):
        return result + max(abs(result), 1) * MATERIAL
    if sparse.issparse(result):
        rows = np.arange(result.shape[0])
        rows[0] = abs(table(result) - table(result)[0]).sum(axis=1).argmax()
        return result[rows]
    result = result.copy()
    is_ragged = result.dtype == object and result.ndim == 1
    result[0] = result[
        -1 if is_ragged else abs(table(result) - table(result)[0]).sum(axis=1).argmax()
    ]
    return result


@pytest.mark.parametrize("name", CLASSES)
def test_one_wrong_row_in_any_output_is_a_difference(name):
    model, X, y, _, _ = problem(name, np.float32)
    fitted(model, X, y)
    methods = [each for each in methods_of(model) if each not in ("fit", "partial_fit")]
    assert methods
    for method in methods:
        given = arguments(model, method, X, y)
        with faulty(result=with_one_row_replaced) as ledger:
            getattr(model, method)(*given)
        assert outcomes(ledger) == ["differs"], method


def test_a_tree_that_misses_a_rare_tail_is_a_difference():
    X = np.random.default_rng(3).random((40_000, 6)).astype(np.float32)
    y = (X[:, 0] > 0.999) / 0.001**0.5 + 1.7 * X[:, 1:5].sum(axis=1)
    tree = DecisionTreeRegressor(max_depth=5, random_state=3)
    right = clone(tree).fit(X[:20_000], y[:20_000])

    def in_bins(args, kwargs):
        args[0][:, 0] = np.floor(args[0][:, 0] * 127) / 127
        return args, kwargs

    with faulty(given=in_bins) as ledger:
        tree.fit(X[:20_000], y[:20_000])
    assert tree.score(X[20_000:], y[20_000:]) < right.score(X[20_000:], y[20_000:]) - 0.2
    assert outcomes(ledger) == ["differs"]


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), RandomForestClassifier(10)], ids=str)
def test_trees_that_saw_only_a_column_of_noise_are_a_difference(model):
    X = np.random.default_rng(0).normal(size=(300, 4))
    y = X[:, 0] + X[:, 1] > 0

    def only_noise(args, kwargs):
        args[0][:, :3] = 0
        return args, kwargs

    with faulty(given=only_noise) as ledger:
        model.set_params(random_state=0).fit(X, y)
    assert model.score(X, y) > 0.9  # so the training score cannot tell
    assert outcomes(ledger) == ["differs"]


@pytest.mark.parametrize("solver", ["lbfgs", "saga"])
def test_halved_coefficients_are_a_difference_where_scikit_learn_does_not_converge(
    solver, monkeypatch
):
    X, y = load_breast_cancer(return_X_y=True)
    model = LogisticRegression(solver=solver, random_state=0)
    with warnings.catch_warnings(action="error"), pytest.raises(Warning, match="converge"):
        clone(model).fit(X, y)
    with verifying("standin") as healthy:
        model.fit(X, y)
    solve = logistic_solvers.solve

    def halving(*args):
        found = solve(*args)
        found.point[:, :-1] /= 2
        return found

    monkeypatch.setattr(logistic_solvers, "solve", halving)
    with verifying("standin") as halved:
        model.fit(X, y)
    assert (outcomes(healthy), outcomes(halved)) == (["unverifiable"], ["differs"])


@pytest.mark.parametrize("method", ["kneighbors", "kneighbors_graph", "predict", "score"])
def test_rows_with_ties_are_still_checked(method):
    """In float32, every cosine distance here is near enough to another to pass for a tie."""
    rng = np.random.default_rng(0)
    X, y = (10 + rng.normal(size=(80, 3))).astype(np.float32), rng.normal(size=80)
    model = KNeighborsRegressor(metric="cosine", weights="distance").fit(X[:60], y[:60])
    given = arguments(model, method, X[60:], y[60:])
    with verifying("standin") as healthy:
        getattr(model, method)(*given)
    with faulty(given=lambda args, kwargs: ((args[0][::-1], *args[1:]), kwargs)) as wrong:
        getattr(model, method)(*given)
    assert outcomes(healthy) != ["differs"] == outcomes(wrong)


def test_another_choice_among_equally_near_points_is_as_good():
    grid = np.random.default_rng(0).integers(3, size=(90, 2)).astype(float)
    model = NearestNeighbors(n_neighbors=3, algorithm="kd_tree", leaf_size=2).fit(grid)
    with verifying("standin") as ledger:
        model.kneighbors(grid)
    assert outcomes(ledger) == ["as-good"]


RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(400, 4))
SIGNAL = NORMAL @ [1.0, -2.0, 0.5, 0.0]
PLACES = (NORMAL[:, :2] * 0.03 + [37.77, -122.42]).astype(np.float32)
SECONDS = 1.7e9 + np.sort(RNG.uniform(0, 3e7, 40)).repeat(10)[:, None] + NORMAL[:, :1] * 30
OUTLYING = np.vstack([NORMAL[:1] * 1e8, NORMAL[1:]])
RARE = np.column_stack([RNG.normal(size=(20_000, 2)), np.arange(20_000) == 7])
UNSCALED, DIAGNOSES = load_breast_cancer(return_X_y=True)
UNSCALED, DIAGNOSES = UNSCALED[:150], DIAGNOSES[:150]


def rolled(result):
    return np.concatenate([result[:1], np.roll(result[1:], 1, axis=0)])


@pytest.mark.parametrize(
    ("model", "X", "y", "method"),
    [
        (Ridge(), NORMAL, SIGNAL + 1e8, "predict"),
        (Ridge(), NORMAL.astype(np.float32), SIGNAL + 2e4, "predict"),
        (RobustScaler(), OUTLYING, None, "transform"),
        (KMeans(5, random_state=0), PLACES, None, "predict"),
        (KMeans(5, random_state=0), PLACES, None, "transform"),
    ],
    ids=["an offset", "a float32 offset", "an outlier", "labels of places", "distances of places"],
)
def test_large_values_hide_no_wrong_output(model, X, y, method):
    use = getattr(clone(model).fit(X, y), method)
    with verifying("standin") as healthy:
        use(X)
    with faulty(result=rolled) as wrong:
        use(X)
    assert outcomes(healthy) in (["same"], ["as-good"])
    assert outcomes(wrong) == ["differs"]


def changed(change):
    def spoil(args, kwargs):
        return (change(args[0]), *args[1:]), kwargs

    return {"given": spoil}


def swap_small_components(model):
    model.components_[[1, 2]] = model.components_[[2, 1]]


def move_centers(model):
    model.cluster_centers_ += np.float32(0.01)


def zero_the_fit(model):
    model.coef_, model.intercept_ = model.coef_ * 0, model.intercept_ * 0


def halve_the_trees(model):
    del _sklearn.fitted_state(model).predictors[3:]


WRONG_FITS = {
    "half of a booster": (
        HistGradientBoostingRegressor(max_iter=6, max_leaf_nodes=3, max_bins=8),
        (NORMAL, SIGNAL),
        {"model": halve_the_trees},
    ),
    "a pruned forest of noise": (
        RandomForestClassifier(4, max_depth=3, max_features=1, ccp_alpha=1e-9, random_state=0),
        (NORMAL, SIGNAL > 0),
        changed(lambda X: X * [0, 0, 0, 1]),
    ),
    "centres of places": (KMeans(5, random_state=0), (PLACES,), {"model": move_centers}),
    "another radius for times": (DBSCAN(20), (SECONDS,), changed(lambda X: X / 1.3)),
    "another radius by brute force": (
        DBSCAN(20, algorithm="brute"),
        (SECONDS,),
        changed(lambda X: X / 1.3),
    ),
    "small components": (PCA(), (NORMAL * [1e4, 3, 2, 1],), {"model": swap_small_components}),
    "a rare flag": (
        Ridge(1e-3, solver="lsqr", tol=1e-3),
        (RARE, RARE @ [1.0, 1.0, 3.0]),
        changed(lambda X: X * [1, 1, 0]),
    ),
    "unfinished saga": (
        LogisticRegression(solver="saga", random_state=0),
        (UNSCALED, DIAGNOSES),
        {"model": zero_the_fit},
    ),
    "unfinished liblinear": (
        LinearSVR(random_state=0),
        (UNSCALED, UNSCALED[:, 0]),
        {"model": zero_the_fit},
    ),
}


@pytest.mark.parametrize("case", WRONG_FITS)
def test_no_rule_of_slack_excuses_a_wrong_fit(case):
    model, data, fault = WRONG_FITS[case]
    with verifying("standin") as healthy:
        clone(model).fit(*data)
    with faulty(**fault) as wrong:
        clone(model).fit(*data)
    assert not healthy.differences
    assert outcomes(wrong) == ["differs"]


def test_out_of_bag_votes_are_worked_out_again_for_one_output():
    forest = RandomForestClassifier(8, max_depth=2, oob_score=True, random_state=0)
    with faulty(model=scaled(".oob_decision_function_")) as ledger:
        forest.fit(NORMAL, SIGNAL > 0)
    assert "oob_decision_function_ differs by" in str(ledger.differences)


def test_a_search_for_the_fitted_rows_is_repeated_on_those_very_rows():
    """scikit-learn then makes each cosine distance to itself zero, which decides the weights."""
    model = KNeighborsRegressor(metric="cosine", weights="distance").fit(NORMAL, SIGNAL)
    with verifying("standin") as ledger:
        model.kneighbors(NORMAL)
        model.predict(NORMAL)
    assert outcomes(ledger) == ["same", "same"]


def test_the_means_of_centred_columns_are_the_same_though_only_rounding():
    centred = NORMAL - NORMAL.mean(axis=0)
    ours, theirs = SimpleImputer().fit(centred[::-1]), SimpleImputer().fit(centred)
    assert (ours.statistics_ != theirs.statistics_).any()
    assert judged(ours, theirs, centred).outcome == "same"
    ours.statistics_ += 1e-3
    assert judged(ours, theirs, centred).outcome == "differs"


def test_an_embedding_of_coinciding_points_has_its_exact_divergence():
    with verifying("standin") as ledger:
        TSNE(init=np.zeros((40, 2)), perplexity=10).fit(np.ones((40, 3)))
    assert outcomes(ledger) == ["as-good"]


@pytest.mark.parametrize(("steps", "outcome"), [(300, "unverifiable"), (1000, "differs")])
def test_a_collapsed_embedding_never_passes(steps, outcome):
    X = NORMAL[:30]
    theirs = TSNE(perplexity=5, max_iter=steps, random_state=0).fit(X)
    ours = copy.deepcopy(theirs)
    ours.embedding_[:] = 0
    assert judged(ours, theirs, X).outcome == outcome
