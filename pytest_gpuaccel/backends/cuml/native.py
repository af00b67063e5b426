"""The extension for cuML's own estimators, such as `cuml.Ridge`, but not cuml.accel's."""

from __future__ import annotations

from typing import Any

from pytest_gpuaccel.backends.contract import ON_GPU, Verdict, Watch
from pytest_gpuaccel.backends.cuml import without_gpu
from pytest_gpuaccel.backends.library import LibraryExtension, on_the_cpu
from pytest_gpuaccel.device.discovery import has_gpu
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason, is_fit_method

CONTAINERS = (
    "cuml.compose.ColumnTransformer",
    "cuml.multiclass.OneVsOneClassifier",
    "cuml.multiclass.OneVsRestClassifier",
)
# Those that the package exports. The estimators of its modules count too.
_TOP_LEVEL = (
    {"LinearRegression", "LogisticRegression", "Ridge", "Lasso", "ElasticNet", "Lars"}
    | {"KernelRidge", "MBSGDClassifier", "MBSGDRegressor", "CD", "QN", "SGD", "MultinomialNB"}
    | {"SVC", "SVR", "LinearSVC", "LinearSVR", "EmpiricalCovariance", "LedoitWolf"}
    | {"RandomForestClassifier", "RandomForestRegressor", "IsolationForest", "LabelEncoder"}
    | {"KMeans", "DBSCAN", "HDBSCAN", "AgglomerativeClustering", "KernelDensity"}
    | {"NearestNeighbors", "KNeighborsClassifier", "KNeighborsRegressor"}
    | {"PCA", "IncrementalPCA", "TruncatedSVD", "TSNE", "UMAP"}
    | {"GaussianRandomProjection", "SparseRandomProjection"}
    | {"ARIMA", "AutoARIMA", "ExponentialSmoothing"}
)
_QUANTILES_ON_HOST = Reason(
    "unsupported-method",
    "cuML copies the data to the host to find its quantiles",
    "use RobustScaler, or accept it with --gpu-allow=QuantileTransformer:unsupported-method",
)


class CumlEstimators(LibraryExtension):
    """cuML has no CPU code to fall back to, so a call that returns has used the GPU."""

    name = "cuml"
    base_class = "Base"
    classes = ("cuml.Base",)
    methods = ("forecast",)
    hides_inner_calls = True

    def estimators(self) -> list[str]:
        """Return them with the package's name, since most short names are scikit-learn's too."""
        return [f"cuml.{name}" for name in _TOP_LEVEL]

    def plan(self, call: MethodCall) -> Verdict:
        name = self.library_class(call.estimator).__name__
        return self.subclass_reason(call) or _host_work(name, call) or ON_GPU

    def watch(self, call: MethodCall) -> Watch:
        yield
        return self.plan(call)

    def run_without_gpu(self, call: MethodCall) -> Any:
        """Compute with scikit-learn's estimator of the same kind, where there is one."""
        if self.subclass_reason(call) or has_gpu():
            return NotImplemented
        return without_gpu.compute(call, self.library_class(call.estimator).__name__)


def _host_work(name: str, call: MethodCall) -> Reason | None:
    """Return a reason for the few transformers that hand their data to NumPy or SciPy."""
    model = call.estimator
    if name == "FunctionTransformer":
        return reasons.host_only(call, name)
    if name == "PowerTransformer" and model.method == "box-cox":
        return on_the_cpu("method", "box-cox", "method='yeo-johnson'")
    if name == "QuantileTransformer" and is_fit_method(call.method):
        return _QUANTILES_ON_HOST
    if name == "QuantileTransformer" and model.output_distribution == "normal":
        return on_the_cpu("output_distribution", "normal", "output_distribution='uniform'")
    return None
