"""scikit-learn's functions and search trees as calls."""

import importlib
import json
import pickle
import pkgutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import joblib
import numpy as np
import pytest
import sklearn
from parity import completed, records
from sklearn import (
    cluster,
    datasets,
    feature_selection,
    inspection,
    linear_model,
    manifold,
    metrics,
)
from sklearn.model_selection import cross_val_score, learning_curve, train_test_split
from sklearn.neighbors import BallTree, KDTree, KNeighborsRegressor
from sklearn.preprocessing import binarize
from sklearn.utils.extmath import randomized_svd

from pytest_gpuaccel import profile
from pytest_gpuaccel.compat.functions import FUNCTIONS, THE_REST
from pytest_gpuaccel.results.patterns import matches
from pytest_gpuaccel.results.records import Record

X = np.random.default_rng(0).random((40, 4))
y = (X[:, 0] > 0.5).astype(int)
CPU = "cpu:no-implementation"


def public_functions():
    """Each function, with every (module, name) under which it is public."""
    found = {}
    for _, name, _ in pkgutil.walk_packages(sklearn.__path__, "sklearn."):
        if any(
            part in name for part in ("._", ".tests", ".externals", ".experimental", "conftest")
        ):
            continue
        with warnings.catch_warnings(action="ignore"):
            module = importlib.import_module(name)
        own = [key for key, each in vars(module).items() if getattr(each, "__module__", 0) == name]
        for key in getattr(module, "__all__", own):
            each = vars(module).get(key)
            if key[0] != "_" and callable(each) and not isinstance(each, type):
                found.setdefault(each, []).append((name, key))
    return found


def test_the_table_classes_every_public_function_once():
    functions = public_functions()
    assert len(functions) > 300
    for places in functions.values():
        named = [key for module, key in places if key in FUNCTIONS.get(module, ())]
        in_the_rest = any(THE_REST in FUNCTIONS.get(module, ()) for module, _ in places)
        assert len(named) == 1 or (not named and in_the_rest), places
    public = {place for places in functions.values() for place in places}
    counted = {
        (module, name)
        for module, kinds in FUNCTIONS.items()
        for name, kind in kinds.items()
        if kind != "none"
    }
    assert counted - public == set()


BUILDERS = {
    name: getattr(importlib.import_module(module), name)
    for module, kinds in FUNCTIONS.items()
    for name, kind in kinds.items()
    if kind == "estimator"
}
BUILDER_CALLS = {
    "affinity_propagation": lambda f: f(X @ X.T),
    "dict_learning": lambda f: f(X, 2, alpha=1, max_iter=2),
    "dict_learning_online": lambda f: f(X, 2, max_iter=2),
    "graphical_lasso": lambda f: f(np.cov(X.T), 0.1),
    "k_means": lambda f: f(X, 2),
    "kneighbors_graph": lambda f: f(X, 2),
    "quantile_transform": lambda f: f(X, n_quantiles=5),
    "radius_neighbors_graph": lambda f: f(X, 0.5),
    "spectral_clustering": lambda f: f(X @ X.T, n_clusters=2),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", BUILDERS)
def test_a_function_that_builds_an_estimator_is_that_estimators_call(name, predicted):
    BUILDER_CALLS.get(name, lambda f: f(X))(BUILDERS[name])
    calls = predicted.to_dict()["calls"]
    assert any(call["method"].startswith("fit") for call in calls)
    assert not any(call["estimator"].startswith("sklearn.") for call in calls)


CALLS = {
    "sklearn.cluster.estimate_bandwidth": (lambda: cluster.estimate_bandwidth(X, n_jobs=2), False),
    "sklearn.metrics.pairwise.haversine_distances": (
        lambda: metrics.pairwise.haversine_distances(X[:, :2]),
        False,
    ),
    "sklearn.feature_selection.f_oneway": (lambda: feature_selection.f_oneway(X, X + 1), False),
    "sklearn.feature_selection.mutual_info_classif": (
        lambda: feature_selection.mutual_info_classif(X, y),
        False,
    ),
    "sklearn.preprocessing.binarize": (lambda: binarize(X), False),
    "sklearn.linear_model.lasso_path": (lambda: linear_model.lasso_path(X, y), True),
    "sklearn.manifold.spectral_embedding": (lambda: manifold.spectral_embedding(X @ X.T), True),
    "sklearn.cluster.linkage_tree": (lambda: cluster.linkage_tree(X), True),
}
UNSUPPORTED = "cpu:unsupported-parameter"
# Each with its options, where it runs, and whether it is a fit.
CALLS_WITH_GPU_CODE = [
    (metrics.silhouette_score, {"labels": y}, "gpu", False),
    (metrics.silhouette_score, {"labels": y, "metric": "canberra"}, UNSUPPORTED, False),
    (metrics.pairwise_distances_chunked, {"working_memory": 0.001}, "gpu", False),
    (metrics.pairwise_distances_chunked, {"reduce_func": lambda D, _: D}, UNSUPPORTED, False),
    (metrics.pairwise_distances, {"n_jobs": 2, "X_norm_squared": None}, UNSUPPORTED, False),
    (randomized_svd, {"n_components": 2}, "gpu", True),
]


@pytest.mark.parametrize("mode", ["predict", "gpu"])
@pytest.mark.parametrize("name", CALLS)
def test_a_function_is_one_cpu_call_with_all_that_it_calls(name, mode):
    call, fits = CALLS[name]
    with profile(mode=mode, backend="standin") as result:
        call()
    assert records(result) == {f"{name} {CPU}": 1}
    assert result.to_dict()["totals"]["pct_by_metric"]["fits"] == (0 if fits else None)


@pytest.mark.parametrize("mode", ["predict", "gpu"])
@pytest.mark.parametrize(("function", "options", "place", "fits"), CALLS_WITH_GPU_CODE)
def test_one_with_gpu_code_is_one_call_wherever_it_runs(function, options, place, fits, mode):
    with profile(mode=mode, backend="standin") as result:
        completed(function(X, **options))
    ((name, count),) = records(result).items()
    assert (name.endswith(f".{function.__name__} {place}"), count) == (True, 1)
    assert result.to_dict()["totals"]["pct_by_metric"]["fits"] == (100 if fits else None)


@pytest.mark.parametrize("tree", [BallTree, KDTree])
def test_a_search_tree_is_a_fit_and_its_queries_are_calls(tree, predicted):
    copy = pickle.loads(pickle.dumps(tree(X)))
    assert copy.query(X[:3], return_distance=False).ravel().tolist() == [0, 1, 2]
    assert pickle.loads(pickle.dumps(tree.query)) is tree.query
    name = tree.__name__
    assert records(predicted) == {f"{name}.fit {CPU}": 1, f"{name}.query {CPU}": 1}


def test_inside_a_plain_estimator_they_merge_into_its_call(predicted):
    feature_selection.SelectKBest(feature_selection.chi2, k=2).fit(X, y)
    KNeighborsRegressor(algorithm="kd_tree", n_jobs=2).fit(X, y).predict(X)
    assert sorted(predicted.calls) == [
        "KNeighborsRegressor.fit",
        "KNeighborsRegressor.predict",
        "SelectKBest.fit",
    ]


def test_scores_splitters_and_data_sets_are_no_calls(predicted):
    metrics.accuracy_score(y, y), metrics.roc_auc_score(y, X[:, 0]), train_test_split(X, stratify=y)
    (
        datasets.load_diabetes(),
        datasets.make_sparse_coded_signal(5, n_components=3, n_features=4, n_nonzero_coefs=1),
    )
    assert records(predicted) == {}


def test_drivers_are_containers(predicted):
    model = linear_model.Ridge()
    cross_val_score(model, X, y, cv=2)
    learning_curve(model, X, y, cv=2, train_sizes=[1.0])
    inspection.permutation_importance(model.fit(X, y), X, y, n_repeats=1)
    inspection.partial_dependence(model, X, [0], grid_resolution=2)
    assert predicted.pct == 100
    assert sorted(predicted.to_dict()["totals"]["wall"]["containers"]) == [
        "cross_val_score",
        "learning_curve",
        "partial_dependence",
        "permutation_importance",
    ]


def test_allowing_all_functions_leaves_a_drivers_own_time_in_the_share():
    module = "sklearn.model_selection"
    driver = Record(module, "cross_val_score", "container", "a.py:1", None, None, 1, 1, (), module)
    patterns = "sklearn.*", f"{module}.cross_val_score", "cross_val_score"
    assert [matches(pattern, driver) for pattern in patterns] == [False, True, True]


def test_a_scorer_that_computes_on_the_features_counts_inside_a_driver(predicted):
    def scorer(model, X, y=None):
        return metrics.silhouette_score(X, model.predict(X))

    cross_val_score(cluster.KMeans(2), X, cv=2, scoring=scorer, n_jobs=2)
    assert records(predicted)["sklearn.metrics.silhouette_score gpu"] == 2


def test_they_count_in_threads_and_in_other_processes():
    script = "from sklearn.preprocessing import binarize; binarize([[1]])"
    with profile(mode="predict") as result, ThreadPoolExecutor() as threads:
        joblib.Parallel(2)(joblib.delayed(binarize)(X) for _ in "12")
        threads.submit(binarize, X).result()
        subprocess.run([sys.executable, "-c", script], check=True)
    assert records(result) == {f"sklearn.preprocessing.binarize {CPU}": 4}


LOOKS = """
import inspect, json, pickle, sys
from sklearn.cluster import linkage_tree
from sklearn.linear_model import Ridge
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import StandardScaler
import pytest_gpuaccel

def look():
    functions = [silhouette_score, linkage_tree]
    return [
        *([inspect.getfile(f), pickle.dumps(f).hex(), f.__module__] for f in functions),
        *(
            [str(inspect.signature(f)), str(inspect.getfullargspec(f)), inspect.getsource(f)]
            for f in [*functions, Ridge.predict, Ridge.fit, StandardScaler.transform]
        ),
    ]

before = look()
with pytest_gpuaccel.profile(mode="predict") as result:
    silhouette_score([[0], [1], [5]], [0, 0, 1]), linkage_tree([[0], [1], [5]])
    print(json.dumps([before, look(), result.cpu_calls, result.gpu_calls]))
"""


def test_inspect_and_pickle_see_no_change_and_an_early_import_counts():
    before, after, *counted = json.loads(subprocess.check_output([sys.executable, "-c", LOOKS]))
    assert (after, counted) == (before, [1, 1])


def test_a_mock_replaces_a_function_and_a_spy_counts_once(predicted):
    with mock.patch("sklearn.metrics.silhouette_score", autospec=True, return_value=7) as fake:
        with profile():
            assert metrics.silhouette_score(X, y) == 7
        with pytest.raises(TypeError):
            metrics.silhouette_score()
    assert (fake.call_count, records(predicted)) == (1, {})
    with mock.patch("sklearn.metrics.silhouette_score", wraps=metrics.silhouette_score):
        metrics.silhouette_score(X, y)
    assert records(predicted) == {"sklearn.metrics.silhouette_score gpu": 1}


SUITE = """
from sklearn.feature_selection import mutual_info_classif
@pytest.mark.require_gpu
def test_a(): gpu(); mutual_info_classif(X, y > 0)
"""


@pytest.mark.parametrize(
    ("pattern", "passes"),
    [
        ("mutual_info_classif", True),
        ("mutual_info_*:no-implementation", True),
        ("sklearn.feature_selection.mutual_info_classif", True),
        ("sklearn.feature_selection", True),
        ("sklearn.cluster.mutual_info_classif", False),
        ("*.fit", False),
    ],
)
def test_patterns_match_functions(pattern, passes, project):
    project.write(SUITE)
    assert (project.run(f"--gpu-allow={pattern}").ret == 0) is passes


def test_a_baseline_lists_a_function(project):
    project.write(SUITE.replace("@pytest.mark.require_gpu", ""))
    project.run("--gpu-baseline=base.txt", "--gpu-baseline-update")
    line = "test_a.py  sklearn.feature_selection.mutual_info_classif:no-implementation"
    assert (project.path / "base.txt").read_text().splitlines()[-1] == line
    assert project.run("--gpu-baseline=base.txt").ret == 0


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("lasso_path", "counts as a fit, on the CPU"),
        ("sklearn.feature_selection.mutual_info_classif", "--gpu-allow=mutual_info_classif"),
        ("silhouette_score", "runs on the GPU, and counts as a call The main causes"),
        ("KDTree", "use NearestNeighbors"),
        ("k_means", "the estimator that it builds"),
        ("accuracy_score", "is no call"),
    ],
)
def test_the_support_command_knows_them(name, said, gpuaccel):
    code, printed = gpuaccel("support", name)
    assert (code, said in " ".join(printed.split())) == (0, True)
