"""A user's test module, of calls that scikit-learn accepts and for which cuML raises on a GPU."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import cluster, decomposition, ensemble, linear_model, manifold, neighbors, svm

X = np.random.default_rng(0).normal(size=(60, 4))
y, S = X.sum(axis=1), sparse.csr_matrix(X)


def forest(**parameters):
    return ensemble.RandomForestRegressor(n_estimators=2, **parameters).fit(X, y)


def nearest(data):
    return neighbors.NearestNeighbors(algorithm="brute").fit(data)


def density(**parameters):
    return neighbors.KernelDensity(metric="minkowski", metric_params=parameters).fit(X)


CASES = {
    "pca_fraction": lambda: decomposition.PCA(0.9).fit(X),
    "pca_fraction_transformed": lambda: decomposition.PCA(np.float64(0.9)).fit_transform(X),
    "pca_one_column": lambda: decomposition.PCA().fit(X[:, :1]),
    "svd_one_row": lambda: decomposition.TruncatedSVD(1).fit(X[:1]),
    "kmeans_no_tolerance": lambda: cluster.KMeans(2, tol=0).fit(X),
    "forest_depth": lambda: forest(max_depth=np.int64(2)),
    "forest_features": lambda: forest(max_features=np.int64(2)),
    "forest_samples": lambda: forest(max_samples=np.int64(20)),
    "ridge_one_row": lambda: linear_model.Ridge().fit([[1.0, 2.0]], [1.0]),
    "lasso_one_row": lambda: linear_model.Lasso().fit(X[:1], y[:1]),
    "elastic_net_one_row": lambda: linear_model.ElasticNet().fit(X[:1], y[:1]),
    "least_squares_one_row": lambda: linear_model.LinearRegression().fit(X[:1], y[:1]),
    "svr_one_row": lambda: svm.SVR().fit(X[:1], y[:1]),
    "tsne_one_column": lambda: manifold.TSNE(init="random", perplexity=5).fit(X[:12, :1]),
    "embedding_one_column": lambda: manifold.SpectralEmbedding().fit_transform(X[:, :1]),
    "sparse_query": lambda: nearest(X).kneighbors(S),
    "dense_query": lambda: nearest(S).kneighbors(X),
    "sparse_radius_graph": lambda: nearest(S).radius_neighbors_graph(),
    "density_two_arguments": lambda: density(p=3, w=None).score_samples(X),
}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    assert CASES[name]() is not None
