"""A user's test module, which test_real_cuml.py runs in both modes.

Where cuml.accel is on, each case also notes what cuML's own profiler says of it.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn import (
    cluster,
    covariance,
    decomposition,
    ensemble,
    kernel_ridge,
    linear_model,
    manifold,
    neighbors,
    preprocessing,
    svm,
)

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 4))
y, two, three = X.sum(axis=1), (X[:, 0] > 0).astype(int), np.arange(60) % 3
Y, S, GAPS = np.c_[y, -y], sparse.csr_matrix(X), np.where(X > 1.5, np.nan, X)
FOREST = {"n_estimators": 2}


def case(cls, *data, then=(), **parameters):
    """`then` holds each later call: a method, or a method and its arguments."""
    return pytest.param(cls, parameters, data, then, id=cls.__name__)


CASES = [
    case(linear_model.Ridge, X, y, then=["predict", ("score", X, y)]),
    case(linear_model.Ridge, X, y, then=["predict"], positive=True),
    case(linear_model.Ridge, S, y, then=["predict"], solver="lsqr"),
    case(linear_model.Ridge, S, y, then=["predict"], solver="sag", fit_intercept=False),
    case(linear_model.Ridge, X, y, solver="lbfgs", positive=True),
    case(linear_model.LinearRegression, X, Y, then=["predict"]),
    case(linear_model.LinearRegression, S, y, then=["predict"]),
    case(linear_model.LinearRegression, X, y, positive=True),
    case(linear_model.Lasso, X, y, then=["predict"]),
    case(linear_model.Lasso, X, Y, then=["predict"]),
    case(linear_model.Lasso, X, y, positive=True),
    case(linear_model.Lasso, X, y, precompute=X.T @ X, fit_intercept=False),
    case(linear_model.ElasticNet, S, y, then=["predict"]),
    case(linear_model.ElasticNet, X, y, warm_start=True),
    case(linear_model.LogisticRegression, X, three, then=["predict_proba", "decision_function"]),
    case(linear_model.LogisticRegression, S, two, then=["predict"]),
    case(linear_model.LogisticRegression, X, two, warm_start=True),
    case(linear_model.LogisticRegression, X, two, intercept_scaling=2, solver="liblinear"),
    case(cluster.KMeans, X, then=["predict", "transform", "score"], n_clusters=3),
    case(cluster.KMeans, S, then=["predict"], n_clusters=3),
    case(cluster.KMeans, X, then=[("predict", S)], n_clusters=3),
    case(cluster.KMeans, X, n_clusters=2, init=lambda X, k, random_state: X[:k]),
    case(cluster.DBSCAN, X, then=["fit_predict"]),
    case(cluster.DBSCAN, X, metric="manhattan"),
    case(cluster.DBSCAN, X, algorithm="kd_tree"),
    case(cluster.DBSCAN, S),
    case(cluster.HDBSCAN, X, copy=True),
    case(cluster.HDBSCAN, GAPS, copy=True),
    case(cluster.HDBSCAN, X, copy=True, store_centers="centroid"),
    case(cluster.SpectralClustering, X, n_clusters=2),
    case(cluster.SpectralClustering, X, n_clusters=2, affinity="nearest_neighbors"),
    case(decomposition.PCA, X, then=["transform", "inverse_transform", "score_samples"]),
    case(decomposition.PCA, X, then=["transform"], n_components="mle"),
    case(decomposition.PCA, S, n_components=2),
    case(decomposition.TruncatedSVD, X, then=["fit_transform"]),
    case(decomposition.TruncatedSVD, S, then=["transform"]),
    case(decomposition.IncrementalPCA, X, then=["partial_fit", "transform"]),
    case(ensemble.RandomForestClassifier, X, three, then=["predict_proba", "apply"], **FOREST),
    case(ensemble.RandomForestClassifier, GAPS, two, then=[("predict", X)], **FOREST),
    case(ensemble.RandomForestClassifier, X, two, then=[("predict", GAPS)], **FOREST),
    case(ensemble.RandomForestClassifier, X, two, ccp_alpha=0.1, **FOREST),
    case(ensemble.RandomForestClassifier, X, two, criterion="log_loss", **FOREST),
    case(ensemble.RandomForestRegressor, X, y, then=["predict", "decision_path"], **FOREST),
    case(ensemble.RandomForestRegressor, X, Y, **FOREST),
    case(ensemble.RandomForestRegressor, X, y, criterion="absolute_error", **FOREST),
    case(ensemble.IsolationForest, X, then=["score_samples"], **FOREST),
    case(ensemble.IsolationForest, X, None, np.ones(60), **FOREST),
    case(kernel_ridge.KernelRidge, X, y, then=["predict"]),
    case(kernel_ridge.KernelRidge, S, y),
    case(kernel_ridge.KernelRidge, X, y, kernel=lambda a, b: a @ b),
    case(covariance.LedoitWolf, X, then=["score", "mahalanobis"]),
    case(covariance.EmpiricalCovariance, X),
    case(manifold.TSNE, X, perplexity=5, max_iter=250),
    case(manifold.TSNE, X, perplexity=5, max_iter=250, n_components=3),
    case(manifold.SpectralEmbedding, X[:, :1]),
    case(neighbors.NearestNeighbors, X, then=["kneighbors", "radius_neighbors"]),
    case(neighbors.NearestNeighbors, X, then=[("radius_neighbors_graph", X, 1.0, "distance")]),
    case(neighbors.NearestNeighbors, X, metric=lambda a, b: abs(a - b).sum()),
    case(neighbors.KNeighborsClassifier, X, three, then=["predict", "predict_proba"]),
    case(neighbors.KNeighborsClassifier, X, three, weights=np.ones_like),
    case(neighbors.KNeighborsRegressor, X, y, then=["predict"], weights="distance"),
    case(neighbors.KernelDensity, X, then=["score_samples"]),
    case(preprocessing.StandardScaler, X, then=["transform", "partial_fit", "inverse_transform"]),
    case(preprocessing.StandardScaler, S, then=["transform"], with_mean=False),
    case(preprocessing.MinMaxScaler, X, then=["fit_transform"]),
    case(preprocessing.MaxAbsScaler, S, then=["partial_fit"]),
    case(preprocessing.PolynomialFeatures, X, then=["transform"], order="F"),
    case(preprocessing.LabelEncoder, three, then=["transform"]),
    case(preprocessing.LabelBinarizer, three, then=["transform"]),
    case(preprocessing.OneHotEncoder, X.round(), then=["transform"], max_categories=2),
    case(preprocessing.TargetEncoder, X.round(), three, then=["transform"]),
    case(svm.SVC, X, two, then=["predict", "decision_function"]),
    case(svm.SVC, X, three, then=["predict"]),
    case(svm.SVC, X, two, kernel=lambda a, b: a @ b.T),
    case(svm.SVR, X, y, then=["predict"]),
    case(svm.LinearSVC, X, two, then=["predict"]),
    case(svm.LinearSVC, S, two),
    case(svm.LinearSVC, X, three, multi_class="crammer_singer"),
    case(svm.LinearSVR, X, y, then=["predict"]),
]


@pytest.fixture(autouse=True)
def as_cuml_tells_it(request):
    if "cuml.accel" not in sys.modules or not sys.modules["cuml.accel"].enabled():
        yield
        return
    with sys.modules["cuml.accel"].profile(quiet=True) as told:
        yield
    counts = {name: [each.gpu_calls, each.cpu_calls] for name, each in told.method_calls.items()}
    with Path(os.environ["CUML_TOLD"]).open("a") as file:
        print(json.dumps([request.node.name, counts]), file=file)


@pytest.mark.parametrize(("cls", "parameters", "data", "then"), CASES)
def test_case(cls, parameters, data, then):
    model = cls(**parameters).fit(*data)
    for step in then:
        method, *arguments = (step, data[0]) if isinstance(step, str) else step
        getattr(model, method)(*arguments)
