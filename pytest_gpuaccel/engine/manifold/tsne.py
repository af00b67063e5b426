"""t-SNE, on scikit-learn's schedule. "barnes_hut" has its sparse affinities, and exact forces."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import sort_graph_by_row_values

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.decomposition import pca
from pytest_gpuaccel.engine.job import FLOATS, Features, Job
from pytest_gpuaccel.engine.manifold import _sklearn, affinities, verification
from pytest_gpuaccel.engine.manifold.descent import MAX_DIMENSIONS, Embedding, Pace
from pytest_gpuaccel.engine.neighbors import (
    PARAMETERS_WITH_PRECOMPUTED,
    PRECOMPUTED,
    RULES_WITH_PRECOMPUTED,
    Search,
    inputs,
    named_metric,
)
from pytest_gpuaccel.engine.parameters import ARRAY, NUMBER, NUMBER_OR_NONE, SEED
from pytest_gpuaccel.engine.primitives.centered import SPARSE_GRAM_LIMIT
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

_START_SPREAD = 1e-4
# Under this, scikit-learn takes the first principal component for a constant.
_MIN_SPREAD = 1e-12
_WIDE_SPARSE_INPUT = Reason(
    "unsupported-input",
    f"init='pca' on sparse input of over {SPARSE_GRAM_LIMIT:,} columns is not supported on the GPU",
    "use init='random', or reduce the columns with TruncatedSVD first",
    "sparse",
)


class _Stage(NamedTuple):
    steps: range
    pace: Pace
    # It ends once so many steps have brought no progress.
    patience: int


def fit(job: Job, X: Any, y: Any = None) -> None:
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

    start = _start(job, features)
    if model.method == "exact":
        found = _of_all_pairs(job, features, loaded, start.dtype)
    else:
        found = _of_neighbors(job, features, loaded)
    _say(model, f"Computed conditional probabilities for sample {len(start)} / {len(start)}")
    _say(model, f"Mean sigma: {found.sigma:f}")
    del loaded

    embedding, rate = Embedding(job.device, found.odds, start), float(model.learning_rate_)
    exploring = _sklearn.tsne_exploring_steps(model)
    early = _Stage(range(exploring), Pace(float(model.early_exaggeration), 0.5, rate), exploring)
    divergence, last = _descend(model, embedding, early)
    _say(
        model, f"KL divergence after {last + 1} iterations with early exaggeration: {divergence:f}"
    )
    if last < exploring or max_iter > exploring:
        late = _Stage(
            range(last + 1, max_iter), Pace(1.0, 0.8, rate), model.n_iter_without_progress
        )
        divergence, last = _descend(model, embedding, late)
    _say(model, f"KL divergence after {last + 1} iterations: {divergence:f}")
    model.n_iter_, model.kl_divergence_ = last, divergence
    model.embedding_ = embedding.places.astype(start.dtype)


def fit_transform(job: Job, X: Any, y: Any = None) -> Any:
    fit(job, X)
    return job.device.upload(job.model.embedding_) if job.stays_on_device else job.model.embedding_


def _start(job: Job, features: Features) -> HostArray:
    model = job.model
    shape = features.array.shape[0], model.n_components
    if isinstance(model.init, np.ndarray):
        return np.asarray(model.init).reshape(shape)
    if model.init == "random":
        return _random_start(job, shape)
    if model.metric == PRECOMPUTED.name:
        raise RefusedInput
    projection = _sklearn.tsne_pca(model, job.generator())
    start = pca.fit_transform(replace(job, model=projection).to_host, features.array)
    start = start.astype(np.float32, copy=False)
    spread = start[:, 0].std()
    if _sklearn.TSNE_RESTARTS_AT_RANDOM and spread < _MIN_SPREAD:
        _sklearn.warn_of_constant_embedding()
        return _random_start(job, shape)
    if not spread > 0:
        raise RefusedInput
    return start / spread * _START_SPREAD


def _random_start(job: Job, shape: tuple[int, int]) -> HostArray:
    return _START_SPREAD * job.generator().standard_normal(shape).astype(np.float32)


def _of_all_pairs(job: Job, features: Features, X: Matrix, dtype: Any) -> affinities.Affinities:
    model = job.model
    metric = named_metric(model.metric, model.metric_params)
    if model.metric != "euclidean":
        job.check_n_jobs()
    if metric == PRECOMPUTED:
        if features.is_sparse:
            raise RefusedInput
        distances = X.astype(np.float64, copy=False)
    else:
        if features.is_sparse:  # not every metric takes it
            pairwise_distances(inputs.two_points(is_sparse=True), metric=model.metric)
        _say(model, "Computing pairwise distances...")
        distances = Search(job.device, metric, X).distances()
    return affinities.of_all_pairs(job.device, distances, model.perplexity, dtype)


def _of_neighbors(job: Job, features: Features, X: Matrix) -> affinities.Affinities:
    model = job.model
    job.check_n_jobs()
    wanted = min(len(X) - 1, int(3.0 * model.perplexity + 1))
    if not wanted:
        raise RefusedInput
    metric = inputs.metric_of_neighbors(
        features, metric=model.metric, metric_params=model.metric_params
    )
    if metric == PRECOMPUTED and features.is_sparse:
        if np.diff(job.device.download(X.indptr)).min() <= wanted:
            raise RefusedInput
        sort_graph_by_row_values(features.array, copy=True)  # for its warning
    _say(model, f"Computing {wanted} nearest neighbors...")
    found = Search(job.device, metric, X).nearest(wanted)
    return affinities.of_neighbors(job.device, found, model.perplexity)


def _descend(model: Any, embedding: Embedding, stage: _Stage) -> tuple[Any, int]:
    """The last divergence, and the last step. A stage of no steps gives what stock's does."""
    embedding.come_to_rest()
    between_checks = _sklearn.tsne_steps_between_checks(model)
    divergence: Any = np.finfo(float).max
    best, best_step, step = divergence, stage.steps.start, stage.steps.start
    for step in stage.steps:
        checks = (step + 1) % between_checks == 0
        if not (report := embedding.step(stage.pace, report=checks or step == stage.steps[-1])):
            continue
        divergence, norm = report
        if model.method == "exact":
            divergence = np.float64(divergence)
        if not checks:
            continue
        if not math.isfinite(norm):
            raise RefusedInput
        now = f"Iteration {step + 1}:"
        _say(model, f"{now} error = {divergence:.7f}, gradient norm = {norm:.7f}", level=2)
        if divergence < best:
            best, best_step = divergence, step
        elif step - best_step > stage.patience:
            stalled = f"did not make any progress during the last {stage.patience} episodes"
            _say(model, f"{now} {stalled}. Finished.", level=2)
            break
        if norm <= model.min_grad_norm:
            _say(model, f"{now} gradient norm {norm:f}. Finished.", level=2)
            break
    return divergence, step


def _say(model: Any, line: str, level: int = 1) -> None:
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
                lambda wanted: isinstance(wanted, int | np.integer) and wanted > MAX_DIMENSIONS,
                f"over {MAX_DIMENSIONS}",
                f"embed in at most {MAX_DIMENSIONS} dimensions",
            ),
            FallbackRule(
                "init",
                lambda start: isinstance(start, np.ndarray) and start.dtype not in FLOATS,
                "an array of other than float32 or float64",
                "convert it to float32",
            ),
        ),
        delegates={"fit": ("fit_transform",)},
        check_call=_check_width,
        verifier=Verifier(
            judged=("embedding_", "kl_divergence_", "n_iter_"),
            judge_fit=verification.tsne,
            judge_output=verification.own_embedding,
        ),
        parameters=_PARAMETERS,
    ),
)
