"""What the cross-validated models share: their splits, and the rows of each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.model_selection import check_cv

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine import residency
from pytest_gpuaccel.engine.job import Features, Job, UserInput
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.sparse import Matrix, take_rows
from pytest_gpuaccel.engine.primitives.streamed import Rows, Streamed
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

NO_GROUPS = object()
EMPTY_FOLD = Reason(
    "unsupported-input",
    "one side of a split has no rows, or no weight",
    "use fewer folds, or shuffle the rows",
    "empty-fold",
)
_OTHER_METADATA = Reason(
    "unsupported-parameter",
    "metadata other than sample_weight and groups is not supported on the GPU",
    "give a splitter's metadata to the splitter, as in cv=list(splitter.split(X, y, groups))",
    "metadata",
)


class Fold(NamedTuple):
    """The numbers of one split's rows, which may repeat."""

    train: HostArray
    test: HostArray

    def training_weights(self, n_rows: int, weights: HostArray | None) -> HostArray:
        """Return a weight for every row of the data, so that no fold needs a copy of its own."""
        given = None if weights is None else weights[self.train]
        return np.bincount(self.train, given, n_rows).astype(np.float64, copy=False)


class _Splitter(NamedTuple):
    """Splits the real data where scikit-learn's fit asks to split the placeholder."""

    job: Job[Any]
    features: Features
    cv: Any

    def split(self, placeholder: Any, y: HostArray, **metadata: object) -> Iterator[Fold]:
        self.job.generator_from(getattr(self.cv, "random_state", None))  # to undo its draws
        X, every_row = placeholder, np.arange(len(y))
        # scikit-learn's own splitters read only the shape.
        if not type(self.cv).__module__.startswith("sklearn.model_selection."):
            X = self.job.on_host(residency.to_host(self.features.array))
        for train, test in self.cv.split(X, y, **metadata):
            fold = Fold(every_row[train], every_row[test])
            if not (fold.train.size and fold.test.size):
                raise RefusedInput(EMPTY_FOLD)
            yield fold

    def get_metadata_routing(self) -> object:
        return self.cv.get_metadata_routing()


def splitter_of(job: Job[Any], features: Features) -> Callable[..., object]:
    """Return what stands for `check_cv` in a fit on `placeholder_for` the features."""
    return lambda *args, **kwargs: _Splitter(job, features, check_cv(*args, **kwargs))


def check_metadata(call: MethodCall) -> Reason | None:
    """Return the reason for metadata that a fit routes under a name of the user's own."""
    is_known = call.kwargs.keys() <= {"X", "y", "sample_weight", "groups"}
    return _OTHER_METADATA if call.method == "fit" and not is_known else None


def routed(groups: UserInput) -> dict[str, object]:
    """Return the metadata for scikit-learn's fit, to which None is not the same as nothing."""
    return {} if groups is NO_GROUPS else {"groups": groups}


def placeholder_for(features: Features, dtype: np.dtype[Any]) -> Any:
    """Return a matrix of their shape with no values to read or to copy."""
    return sparse.csr_array(features.array.shape, dtype=dtype)


def products_at(
    device: Device, X: Rows, rows: HostArray, coefs: DeviceArray
) -> Iterator[tuple[slice, DeviceArray]]:
    """Yield a slice of `rows`, and those rows of `X` times `coefs`, which has a column for each."""
    width = X.nbytes // len(X) + 32 * coefs.shape[1]
    if isinstance(X, Streamed):
        step = max(X.block_bytes // width, 1)
        parts = (slice(start, start + step) for start in range(0, len(rows), step))
    else:
        parts = (part for part in row_blocks(len(rows), width, beside=X.nbytes))
    for part in parts:
        yield part, _take(device, X, rows[part]) @ coefs


def _take(device: Device, X: Rows, rows: HostArray) -> Matrix:
    return X[rows] if isinstance(X, Streamed) else take_rows(X, device.upload(rows))
