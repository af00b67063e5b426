"""IncrementalPCA, on scikit-learn's own batches. Its projections are those of PCA."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import svd_flip

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.decomposition import _sklearn, incremental_runs, pca, verification
from pytest_gpuaccel.engine.decomposition.incremental_svd import Spectrum, Summary, absorb
from pytest_gpuaccel.engine.decomposition.incremental_windows import absorb_window, bytes_per_batch
from pytest_gpuaccel.engine.job import COMPRESSED, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import NUMBER_OR_NONE, Parameters
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import dense_block
from pytest_gpuaccel.engine.primitives.streamed import Rows, Streamed, map_streamed
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, unsupported_setting
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.decomposition import IncrementalPCA

# A window costs about as much as so many single steps, and needs as many behind it to converge.
MIN_WINDOW_BATCHES = 8
# A window takes up to so many times the batches before it.
_WINDOW_GROWTH = 3
_SHORT_FIRST_BATCH = Reason(
    "unsupported-input",
    "the first batch has fewer rows than n_components",
    "use fewer components, or more rows",
    "rows",
)
_MANY_WIDE_SVDS = Reason(
    "unsupported-input",
    f"each of many batches of over {incremental_runs.MAX_COLUMNS} columns needs its own SVD,"
    " since the kept variances are too far apart",
    "scale the columns and keep n_components within the data's rank, or use PCA",
    "variance-span",
)


def fit(job: Job[IncrementalPCA], X: UserInput, y: UserInput = None) -> None:
    """Find the components, batch by batch."""
    _fit(job, X)


def fit_transform(job: Job[IncrementalPCA], X: UserInput, y: UserInput = None) -> Output:
    """Find the components, and return the projection of `X` on them."""
    rows, dtype = _fit(job, X), job.model.components_.dtype
    if isinstance(rows, Streamed):
        return map_streamed(rows.astype(dtype), partial(pca.project, job))
    return job.output(pca.project(job, rows.astype(dtype, copy=False)))


def partial_fit(
    job: Job[IncrementalPCA], X: UserInput, y: UserInput = None, check_input: bool = True
) -> None:
    """Take `X` into the components as one batch."""
    model = job.model
    is_first = not hasattr(model, "components_")
    features = job.validate(X, reset=is_first)
    shape, earlier = features.array.shape, None if is_first else _summary_of(job)
    n_kept = len(earlier.spectrum.components) if earlier else None
    n_components = _n_components(model, shape, n_kept)
    rows = job.load(features) if shape[0] < shape[1] else job.load_or_stream(features)
    summary = absorb(job.device, earlier, rows, n_components)
    moments = columns.mean_and_squares(job.device, rows)
    squares = moments.squares
    if earlier:
        weight = earlier.n_rows * len(rows) / summary.n_rows
        squares = squares + model.var_ * earlier.n_rows + weight * (moments.mean - model.mean_) ** 2
    model.n_components_ = n_components
    _store(job, summary, squares, len(rows), np.dtype(np.float64) if earlier else rows.dtype)


def transform(job: Job[IncrementalPCA], X: UserInput) -> Output:
    """Return the projection of `X` on the components."""
    if sparse.issparse(X) and not hasattr(job.model, "batch_size_"):
        raise RefusedInput  # scikit-learn needs it for sparse rows, and only `fit` sets it
    return pca.transform(job, X)


def _fit(job: Job[IncrementalPCA], X: UserInput) -> Rows:
    model, device = job.model, job.device
    features = job.validate(X, reset=True, accept_sparse=COMPRESSED)
    n_rows, n_columns = features.array.shape
    model.batch_size_ = 5 * n_columns if model.batch_size is None else model.batch_size
    size = int(model.batch_size_)
    # The last batch takes in a rest of fewer rows than the components.
    n_full = max(n_rows - int(model.n_components or 1), 0) // size
    model.n_components_ = _n_components(model, (size if n_full else n_rows, n_columns), None)
    rows = job.load_or_stream(features)
    squares = columns.mean_and_squares(device, rows).squares
    if model.n_components_ == n_columns:  # nothing is dropped, so the batches change nothing
        summary = absorb(device, None, rows, n_columns)
    else:
        batches = range(0, n_full * size, size)
        summary = _absorb_batches(device, rows, batches, int(model.n_components_), squares)
    dtype = np.dtype(np.float64) if n_full else rows.dtype
    _store(job, summary, squares, n_rows - n_full * size, dtype)
    return rows


def _n_components(model: IncrementalPCA, shape: tuple[int, ...], n_kept: int | None) -> int:
    """Return how many a batch of that shape leaves, after earlier ones have left `n_kept`."""
    wanted: int = model.n_components or n_kept or min(shape)
    if wanted > shape[1] or n_kept not in (None, wanted):
        raise RefusedInput
    if n_kept is None and wanted > shape[0]:
        raise RefusedInput(_SHORT_FIRST_BATCH)
    return wanted


def _absorb_batches(
    device: Device, X: Rows, batches: range, n_components: int, squares: HostArray
) -> Summary:
    """Take in the full batches that begin at these rows, and then the rest of `X` as one more."""
    batch_bytes = bytes_per_batch(X.shape[1], n_components)
    longest = next(row_blocks(len(batches) + 1, batch_bytes, beside=2 * X.nbytes)).stop
    if isinstance(X, Streamed):
        longest = min(longest, X.block_bytes // batch_bytes)
    # Beside the work on a large batch, the wait for a single step is nothing.
    are_small = batches.step * X.shape[1] <= incremental_runs.MAX_BATCH_VALUES
    is_narrow = X.shape[1] <= incremental_runs.MAX_COLUMNS
    summary, done, next_try, pause = None, 0, MIN_WINDOW_BATCHES, 1
    while done < len(batches):
        window = batches[done : done + min(_WINDOW_GROWTH * done, longest)]
        is_due = done >= next_try and len(window) >= MIN_WINDOW_BATCHES
        if summary and is_due and summary.spectrum.suits_gram:
            summary = absorb_window(device, summary, X, window)
            taken, done = summary.n_rows // batches.step - done, summary.n_rows // batches.step
            if taken < len(window):  # other steps pass what stopped it, for longer each time
                pause = 1 if taken >= MIN_WINDOW_BATCHES else 2 * pause
                next_try = done + pause
        elif summary and done >= MIN_WINDOW_BATCHES and are_small and is_narrow:
            run = batches[done : 2 * done]
            summary = incremental_runs.absorb_run(device, summary, X, run, squares)
            done += len(run)
        else:
            is_amid_many = MIN_WINDOW_BATCHES <= done <= len(batches) - MIN_WINDOW_BATCHES
            if summary and is_amid_many and are_small and not summary.spectrum.suits_gram:
                raise RefusedInput(_MANY_WIDE_SVDS)
            rows = slice(batches[done], batches[done] + batches.step)
            summary, done = absorb(device, summary, dense_block(X, rows), n_components), done + 1
    return absorb(device, summary, dense_block(X, slice(batches.stop, len(X))), n_components)


def _summary_of(job: Job[IncrementalPCA]) -> Summary:
    model = job.model
    if model.components_ is None:  # left by a fit that failed
        raise RefusedInput
    spectrum = Spectrum(model.singular_values_.astype(np.float64), job.put(model.components_))
    return Summary(int(model.n_samples_seen_), np.asarray(model.mean_, np.float64), spectrum)


def _store(
    job: Job[IncrementalPCA],
    summary: Summary,
    squares: HostArray,
    last_batch_rows: int,
    dtype: np.dtype[np.generic],
) -> None:
    """Set the fitted attributes. `squares` has each column's sum of squared deviations."""
    model, count = job.model, job.model.n_components_
    n_rows, values = _sklearn.as_row_count(summary.n_rows), summary.spectrum.values.astype(dtype)
    variances = values**2 / (n_rows - 1)
    model.components_ = job.device.download(summary.spectrum.components).astype(dtype, copy=False)
    svd_flip(np.ones((1, count)), model.components_, u_based_decision=False)
    model.n_samples_seen_ = n_rows
    model.mean_, model.var_ = summary.mean, squares / n_rows
    model.singular_values_ = values[:count]
    model.explained_variance_ = variances[:count]
    model.explained_variance_ratio_ = values[:count] ** 2 / squares.sum()
    drops_nothing = count in (last_batch_rows, len(squares))
    model.noise_variance_ = 0.0 if drops_nothing else variances[count:].mean()


def _check_call(call: MethodCall) -> Reason | None:
    if call.method == "fit_transform" and not (call.estimator.copy or sparse.issparse(call.data)):
        hint = "use copy=True, since scikit-learn projects the rows that its fit has overwritten"
        return unsupported_setting("copy", False, hint)
    is_checked = call.argument(2, "check_input", True)
    return None if is_checked else unsupported_setting("check_input", False, "leave it out")


SPECS = (
    EstimatorSpec(
        "IncrementalPCA",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            "inverse_transform": pca.inverse_transform,
            "partial_fit": partial_fit,
            "transform": transform,
        },
        parameters=Parameters(
            "copy", "whiten", batch_size=NUMBER_OR_NONE, n_components=NUMBER_OR_NONE
        ),
        check_call=_check_call,
        verifier=Verifier(
            judged=("components_", "singular_values_", "noise_variance_"),
            judge_fit=verification.judge_incremental_pca,
            judge_output=verification.judge_pca_output,
        ),
    ),
)
