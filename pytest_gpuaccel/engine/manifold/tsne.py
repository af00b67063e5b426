"""The methods of TSNE, with scikit-learn's schedule and stopping rules.

`method="barnes_hut"` has scikit-learn's sparse joint probabilities, but exact forces.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import sort_graph_by_row_values

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.decomposition import fit_transform_pca
from pytest_gpuaccel.engine.job import FLOATS, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.manifold import _sklearn, joint_probabilities, verification
from pytest_gpuaccel.engine.manifold.gradient_descent import MAX_COMPONENTS, GradientDescent
from pytest_gpuaccel.engine.manifold.joint_probabilities import JointProbabilities
from pytest_gpuaccel.engine.neighbors import (
    PARAMETERS_WITH_PRECOMPUTED,
    PRECOMPUTED,
    RULES_WITH_PRECOMPUTED,
    Search,
    inputs,
    named_metric,
    search_for,
)
from pytest_gpuaccel.engine.parameters import ARRAY, NUMBER, NUMBER_OR_NONE, SEED
from pytest_gpuaccel.engine.primitives.centered import SPARSE_GRAM_LIMIT
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.manifold import TSNE

# The standard deviation of the initial embedding's first column.
_INITIAL_DEVIATION = 1e-4
# Under this, scikit-learn takes the first principal component for a constant.
_MIN_DEVIATION = 1e-12
_WIDE_SPARSE_INPUT = Reason(
    "unsupported-input",
    f"init='pca' on sparse input of over {SPARSE_GRAM_LIMIT:,} columns is not supported on the GPU",
    "use init='random', or reduce the columns with TruncatedSVD first",
    "sparse",
)


class _Stage(NamedTuple):
    """The iterations with early exaggeration, or those after them."""

    iterations: range
    exaggeration: float
    momentum: float
    n_iter_without_progress: int


def fit(job: Job[TSNE], X: UserInput, y: UserInput = None) -> None:
    """Compute the embedding."""
    model = job.model
    features = job.validate(X, reset=True, accept_sparse="csr")
    loaded = job.load(features)
    inputs.check_size(loaded)
    if model.metric == PRECOMPUTED.name:
        inputs.check_distances(loaded)
    max_iter = _sklearn.prepare_tsne(model, X)
    model.learning_rate_ = model.learning_rate
    if model.learning_rate == "auto":
        model.learning_rate_ = np.maximum(len(loaded) / model.early_exaggeration / 4, 50)

    initial = _initial_embedding(job, loaded)
    if model.method == "exact":
        P, mean_sigma = _dense_probabilities(job, loaded, initial.dtype)
    else:
        P, mean_sigma = _sparse_probabilities(job, features, loaded)
    _log(model, f"Computed conditional probabilities for sample {len(initial)} / {len(initial)}")
    _log(model, f"Mean sigma: {mean_sigma:f}")
    del loaded

    descent = GradientDescent(job.device, P, initial)
    n_early = _sklearn.exploration_n_iter(model)
    early = _Stage(range(n_early), float(model.early_exaggeration), 0.5, n_early)
    divergence, last = _run_stage(model, descent, early)
    _log(
        model, f"KL divergence after {last + 1} iterations with early exaggeration: {divergence:f}"
    )
    if last < n_early or max_iter > n_early:
        late = _Stage(range(last + 1, max_iter), 1.0, 0.8, model.n_iter_without_progress)
        divergence, last = _run_stage(model, descent, late)
    _log(model, f"KL divergence after {last + 1} iterations: {divergence:f}")
    model.n_iter_, model.kl_divergence_ = last, divergence
    model.embedding_ = descent.download_embedding().astype(initial.dtype)


def fit_transform(job: Job[TSNE], X: UserInput, y: UserInput = None) -> Output:
    """Compute the embedding, and return it."""
    fit(job, X)
    return job.device.upload(job.model.embedding_) if job.stays_on_device else job.model.embedding_


def _initial_embedding(job: Job[TSNE], X: Matrix) -> HostArray:
    model = job.model
    shape = len(X), model.n_components
    if isinstance(model.init, np.ndarray):
        return np.asarray(model.init).reshape(shape)
    if model.init == "random":
        return _random_embedding(job, shape)
    if model.metric == PRECOMPUTED.name:
        raise RefusedInput
    pca = _sklearn.initial_pca(model, job.generator())
    pca_job = Job(job.device, pca, job.undo, stays_on_device=False)
    # The PCA overwrites dense data, and may cache a sparse matrix's transpose, so it gets a copy.
    projection = fit_transform_pca(pca_job, replace(X) if isinstance(X, CsrMatrix) else X.copy())
    projected = job.device.download(projection).astype(np.float32, copy=False)
    deviation = projected[:, 0].std()
    if _sklearn.CONSTANT_PCA_FALLS_BACK_TO_RANDOM and deviation < _MIN_DEVIATION:
        _sklearn.warn_of_constant_embedding()
        return _random_embedding(job, shape)
    if not deviation > 0:
        raise RefusedInput
    return projected / deviation * _INITIAL_DEVIATION


def _random_embedding(job: Job[TSNE], shape: tuple[int, int]) -> HostArray:
    return _INITIAL_DEVIATION * job.generator().standard_normal(shape).astype(np.float32)


def _dense_probabilities(job: Job[TSNE], X: Matrix, dtype: DTypeLike) -> JointProbabilities:
    model = job.model
    metric = named_metric(model.metric, model.metric_params)
    if model.metric != "euclidean":
        job.check_n_jobs()
    if metric == PRECOMPUTED:
        if isinstance(X, CsrMatrix):
            raise RefusedInput
        distances = X.astype(np.float64, copy=False)
    else:
        if isinstance(X, CsrMatrix):  # not every metric takes it
            pairwise_distances(inputs.two_points(is_sparse=True), metric=model.metric)
        _log(model, "Computing pairwise distances...")
        distances = Search(job.device, metric, X).pairwise_distances()
    return joint_probabilities.from_distances(job.device, distances, model.perplexity, dtype)


def _sparse_probabilities(job: Job[TSNE], features: Features, X: Matrix) -> JointProbabilities:
    model = job.model
    job.check_n_jobs()
    n_neighbors = min(len(X) - 1, int(3.0 * model.perplexity + 1))
    if not n_neighbors:
        raise RefusedInput
    metric = inputs.effective_metric(
        features, metric=model.metric, metric_params=model.metric_params
    )
    if metric == PRECOMPUTED and isinstance(X, CsrMatrix):
        if np.diff(job.device.download(X.indptr)).min() <= n_neighbors:
            raise RefusedInput
        sort_graph_by_row_values(features.array, copy=True)  # for its warning
    _log(model, f"Computing {n_neighbors} nearest neighbors...")
    neighbors = search_for(job.device, metric, X).kneighbors(n_neighbors)
    return joint_probabilities.from_neighbors(job.device, neighbors, model.perplexity)


def _run_stage(model: TSNE, descent: GradientDescent, stage: _Stage) -> tuple[float, int]:
    """Return the last divergence and iteration. With no iterations, return scikit-learn's."""
    descent.begin_stage(stage.exaggeration, stage.momentum, float(model.learning_rate_))
    n_iter_check = _sklearn.n_iter_check(model)
    divergence: float = np.finfo(float).max
    best_divergence = divergence
    best_iteration = iteration = stage.iterations.start
    for iteration in stage.iterations:
        is_check = (iteration + 1) % n_iter_check == 0
        progress = descent.step(compute_error=is_check or iteration == stage.iterations[-1])
        if progress is None:
            continue
        divergence, norm = progress
        if model.method == "exact":
            divergence = np.float64(divergence)
        if not is_check:
            continue
        if not math.isfinite(norm):
            raise RefusedInput
        prefix = f"Iteration {iteration + 1}:"
        _log(model, f"{prefix} error = {divergence:.7f}, gradient norm = {norm:.7f}", level=2)
        if divergence < best_divergence:
            best_divergence, best_iteration = divergence, iteration
        elif iteration - best_iteration > (patience := stage.n_iter_without_progress):
            stalled = f"did not make any progress during the last {patience} episodes"
            _log(model, f"{prefix} {stalled}. Finished.", level=2)
            break
        if norm <= model.min_grad_norm:
            _log(model, f"{prefix} gradient norm {norm:f}. Finished.", level=2)
            break
    return divergence, iteration


def _log(model: TSNE, line: str, level: int = 1) -> None:
    if model.verbose >= level:
        print(f"[t-SNE] {line}")


def _check_width(call: MethodCall) -> Reason | None:
    X, init = call.data, call.estimator.init
    is_wide = sparse.issparse(X) and X.shape[-1] > SPARSE_GRAM_LIMIT
    return _WIDE_SPARSE_INPUT if is_wide and isinstance(init, str) and init == "pca" else None


_PARAMETERS = PARAMETERS_WITH_PRECOMPUTED.plus(
    *("angle", "early_exaggeration", "min_grad_norm", "n_components"),
    *("n_iter_without_progress", "perplexity", "verbose"),
    init=(ARRAY, "pca", "random"),
    learning_rate=(NUMBER, "auto"),
    max_iter=NUMBER_OR_NONE,
    method=("barnes_hut", "exact"),
    n_iter=(NUMBER, "deprecated"),
    random_state=SEED,
)
SPECS = (
    EstimatorSpec(
        "TSNE",
        {"fit": fit, "fit_transform": fit_transform},
        (
            *RULES_WITH_PRECOMPUTED,
            FallbackRule(
                "n_components",
                lambda value: isinstance(value, int | np.integer) and value > MAX_COMPONENTS,
                f"over {MAX_COMPONENTS}",
                f"embed in at most {MAX_COMPONENTS} dimensions",
            ),
            FallbackRule(
                "init",
                lambda init: isinstance(init, np.ndarray) and init.dtype not in FLOATS,
                "an array of other than float32 or float64",
                "convert it to float32",
            ),
        ),
        delegates={"fit": ("fit_transform",)},
        check_call=_check_width,
        verifier=Verifier(
            judged=("embedding_", "kl_divergence_", "n_iter_"),
            judge_fit=verification.judge_fit,
            judge_output=verification.judge_output,
        ),
        parameters=_PARAMETERS,
    ),
)
