"""Further rows of estimators.py: for each estimator, a call that takes scikit-learn 3 s or more."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import sparse
from workloads import Data, Workload, blobs, features, regression

from pytest_gpuaccel.benchmarking.workloads import best_of, linear_score, normal

_TARGET = 10


@cache
def table(rows: int, columns: int, target: str = "", dtype: str = "float32") -> Data:
    X = normal(rows, columns, dtype=dtype)
    if not target:
        return (X,)
    if target == "ten":
        return X, best_of(X, 10)
    return X, linear_score(X) if target == "values" else linear_score(X) > 0


@cache
def categories() -> Data:
    X, score = table(1_000_000, 32, "values")
    return (X * 20).round().astype(np.int32), score


@cache
def labels() -> Data:
    return (np.random.default_rng(0).integers(10, size=30_000_000),)


@cache
def with_gaps() -> Data:
    (X,) = table(10_000, 32, dtype="float64")
    return (np.where(X > 1.5, np.nan, X),)


@cache
def ten_classes() -> Data:
    return *features(), best_of(regression()[0], 10)


@cache
def counts() -> Data:
    X, y = table(4_000_000, 256, "ten")
    return np.rint(abs(X)), y


@cache
def positive() -> Data:
    return (abs(table(20_000, 500, dtype="float64")[0]),)


@cache
def documents(n_rows: int, n_terms: int, n_classes: int) -> Data:
    """Sparse rows of 60 terms, of which some are far commoner than others."""
    rng, starts = np.random.default_rng(0), np.arange(n_rows + 1, dtype=np.int32) * 60
    terms = (rng.random(starts[-1]) ** 2 * n_terms).astype(np.int32)
    X = sparse.csr_array((rng.random(starts[-1]) / 4, terms, starts), (n_rows, n_terms))
    X.sum_duplicates()
    return X, best_of(X, n_classes)


def _some_rows(result: Any) -> Any:
    some = result[:: result.shape[0] // 1000]
    return some.toarray() if sparse.issparse(some) else some.astype(float)


def _cluster_sizes(model: Any) -> Any:
    return np.sort(np.bincount(model.labels_))


def _row(
    title: str,
    data: Callable[[], Data],
    answer: str | Callable[[Any], Any] = _some_rows,
    key: str = "",
    **parameters: Any,
) -> Workload:
    """The title is `Estimator(parameters).method`. `answer` can name a fitted attribute."""
    name, method = title.split("(")[0], title.rpartition(").")[2]

    def use(model: Any, X: Any) -> Any:
        return getattr(model, method)(X)

    return Workload(
        *(key or name, title, data, name, _TARGET),
        answer=attrgetter(answer) if isinstance(answer, str) else answer,
        use=None if method.startswith("fit") else use,
        parameters=parameters,
        fit_method=method if method.startswith("fit") else "fit",
    )


def _last_score(model: Any) -> Any:
    return model.train_score_[-1]


def _best_score(model: Any) -> Any:
    """On these rows, the input's last digit moves scikit-learn's own coefficients by over 5 %."""
    return model.scores_.mean(axis=0).max()


WORKLOADS = (
    _row("GradientBoostingClassifier().fit", partial(table, 10_000, 20, "two"), _last_score),
    _row("GradientBoostingRegressor().fit", partial(table, 10_000, 20, "values"), _last_score),
    _row("IsolationForest(contamination=0.01).fit", partial(table, 1_500_000, 32), "offset_"),
    _row("AgglomerativeClustering(8).fit", partial(blobs, 14_000), _cluster_sizes),
    _row(
        "MiniBatchKMeans(256, max_iter=5, max_no_improvement=None).fit",
        partial(table, 250_000, 64, dtype="float64"),
        "inertia_",
        max_no_improvement=None,
    ),
    _row(
        'SpectralClustering(affinity="nearest_neighbors").fit',
        partial(table, 4000, 32),
        _cluster_sizes,
        affinity="nearest_neighbors",
    ),
    _row("SpectralEmbedding().fit", partial(table, 4000, 32), lambda model: abs(model.embedding_)),
    _row("TargetEncoder().fit_transform", categories, lambda X: X.std(axis=0)),
    _row("LabelBinarizer().fit_transform", labels),
    _row("Binarizer().transform", partial(table, 1_000_000, 256)),
    _row("KBinsDiscretizer().fit_transform", partial(table, 600_000, 64), random_state=0),
    _row("QuantileTransformer().fit_transform", partial(table, 500_000, 64), random_state=0),
    _row("PowerTransformer().fit_transform", partial(table, 100_000, 64, dtype="float64")),
    _row("KNNImputer().fit_transform", with_gaps),
    _row("VarianceThreshold().fit_transform", partial(table, 1_000_000, 256)),
    _row("SelectKBest().fit_transform", ten_classes),
    _row("SelectPercentile().fit_transform", ten_classes),
    _row("LassoCV().fit", partial(table, 200_000, 500, "values", "float64"), "coef_"),
    _row("ElasticNetCV().fit", partial(table, 200_000, 500, "values", "float64"), "coef_"),
    _row(
        'LogisticRegressionCV(scoring="neg_log_loss").fit',
        partial(table, 200_000, 100, "two", "float64"),
        "coef_",
    ),
    _row("BernoulliNB().fit", partial(table, 1_000_000, 256, "ten"), "feature_log_prob_"),
    _row("ComplementNB().fit", counts, "feature_log_prob_"),
    _row("LocalOutlierFactor().fit", partial(table, 150_000, 32), "negative_outlier_factor_"),
    _row("KernelDensity().score_samples", partial(table, 10_000, 8)),
    _row("OneClassSVM().fit", partial(table, 12_000, 32), "offset_"),
    _row(
        'KernelRidge(kernel="rbf").fit',
        partial(table, 12_000, 32, "values", "float64"),
        "dual_coef_",
    ),
    _row(
        'KernelPCA(10, kernel="rbf").fit', partial(table, 7500, 32, dtype="float64"), "eigenvalues_"
    ),
    _row(
        "Nystroem(n_components=1000).fit_transform",
        partial(table, 400_000, 64, dtype="float64"),
        n_components=1000,
    ),
    _row(
        "IncrementalPCA(10).fit",
        partial(table, 300_000, 100, dtype="float64"),
        "explained_variance_",
    ),
    _row("NMF(16, tol=0).fit", positive, "reconstruction_err_"),
    _row(
        "GaussianRandomProjection(4000).fit_transform",
        partial(table, 45_000, 10_000),
        n_components=4000,
    ),
    _row("SparseRandomProjection(1000).fit_transform", partial(table, 60_000, 4000)),
    _row("EmpiricalCovariance().fit", partial(table, 150_000, 1200, dtype="float64"), "precision_"),
    _row("LedoitWolf().fit", partial(table, 100_000, 1200, dtype="float64"), "precision_"),
    _row("MLPClassifier(max_iter=10).fit", partial(table, 100_000, 64, "ten", "float64"), "loss_"),
    _row(
        "MLPRegressor(max_iter=10).fit", partial(table, 200_000, 20, "values", "float64"), "loss_"
    ),
    # Kinds of input on which the same estimators take another path.
    replace(
        _row("KernelDensity().fit(X).score_samples", partial(table, 10_000, 8), key="density-fit"),
        with_fit=True,
    ),
    _row("LassoCV().fit", partial(table, 4000, 2000, "values", "float64"), "coef_", "lasso-square"),
    _row("LassoCV().fit", partial(table, 400, 3000, "values", "float64"), "alpha_", "lasso-wide"),
    _row("LogisticRegression().fit", partial(documents, 50_000, 20_000, 10), "coef_", "text"),
    _row(
        'LogisticRegressionCV(scoring="neg_log_loss").fit',
        partial(documents, 50_000, 20_000, 2),
        _best_score,
        "text-cv",
    ),
    _row(
        'MLPRegressor(solver="lbfgs", max_iter=100).fit',
        partial(table, 5000, 784, "values", "float64"),
        lambda model: model.score(*table(5000, 784, "values", "float64")),
        "mlp-lbfgs",
        solver="lbfgs",
        max_iter=100,
    ),
)
