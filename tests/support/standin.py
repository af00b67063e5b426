"""A device made of NumPy, so that the GPU algorithms run where there is no GPU.

It registers as the backend "standin" through the entry point beside this file, as any other
package's backend would. A kernel with a twin here runs as that twin, and
tests/device/test_kernels.py holds the two together. Any other runs on the emulator.
"""

from collections import ChainMap

import emulator
import families
import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp

from pytest_gpuaccel.backends.cupy.backend import CupyBackend
from pytest_gpuaccel.backends.hookspecs import hookimpl
from pytest_gpuaccel.device.meter import Meter
from pytest_gpuaccel.device.sharing import turn_at


def find_nonfinite(values, size, allow_nan, found):
    found[0] = np.isinf(values).any() or (not allow_nan and np.isnan(values).any())


def column_moments(X, rows, columns, weights, shift, lanes, partials):
    present = ~np.isnan(X)
    weight = present * (1.0 if weights is None else weights[:, None])
    deviation = np.where(present, X.astype(np.float64) - (0 if shift is None else shift), 0)
    partials[:, :3], partials[:, 3:] = 0, np.inf
    partials[0, :3] = [(weight * deviation**power).sum(axis=0) for power in range(3)]
    partials[0, 3:] = [np.where(present, sign * X, np.inf).min(axis=0) for sign in (1, -1)]


def fold_lanes(partials, lanes, entries, sums, folded):
    table = partials.reshape(lanes, entries)
    folded.reshape(-1)[:] = np.r_[table[:, :sums].sum(axis=0), table[:, sums:].min(axis=0)]


def center_rows(X, rows, columns, mean, weights, lanes, offset, width, block):
    scale = 1 if weights is None else np.sqrt(weights)[:, None]
    block[:, offset : offset + columns] = (X - mean) * scale


def best_scores(scores, bias, options, samples, best):
    best[:] = (scores + bias[:, None]).argmax(axis=0)


def logistic_residuals(scores, intercepts, labels, weights, classes, samples, total, lanes, sums):
    raw = (scores + intercepts[:, None]).astype(np.float64)
    weight = (np.ones(samples) if weights is None else weights) / total
    if classes == 1:
        loss, residuals = np.logaddexp(0, np.where(labels, -raw[0], raw[0])), expit(raw) - labels
    else:
        log_probabilities = raw - logsumexp(raw, axis=0)
        loss = -log_probabilities[labels, np.arange(samples)]
        residuals = np.exp(log_probabilities) - (np.arange(classes)[:, None] == labels)
    scores[:] = weight * residuals
    sums[:] = 0
    sums[0] = weight @ loss, *scores.sum(axis=1, dtype=np.float64)


def row_distances(X, rows, columns, points, point_count, labels, distances):
    for i, point in enumerate(points if labels is None else [points[labels]]):
        distances[i] = np.square(X - point, dtype=np.float64).sum(axis=1)


def cluster_sums(X, rows, columns, labels, weights, clusters, tiles, lanes, partials):
    partials[:] = 0
    np.add.at(partials[0], labels, np.column_stack([X * weights[:, None], weights]))


def nearest_centers(X, rows, columns, centers, bias, clusters, labels, changed):
    nearest = (X @ centers.T + bias).argmax(axis=1)
    if changed is not None and (labels != nearest).any():
        changed[0] = 1
    labels[:] = nearest


def move_centers(centers, clusters, columns, partials, lanes, moved, bias, report):
    sums = partials.sum(axis=0)
    with np.errstate(all="ignore"):
        moved[:] = sums[:, :-1] / sums[:, -1:]
    bias[:] = -np.square(moved, dtype=np.float64).sum(axis=1) / 2
    shifts = np.square(moved - centers, dtype=np.float64).sum(axis=1)
    report[:] = np.column_stack([sums[:, -1], shifts]).ravel()


def _matrix(values, columns, starts, width):
    own = slice(starts[0], starts[-1])
    parts = values[own].astype(np.float64), columns[own], starts - starts[0]
    return sparse.csr_matrix(parts, (len(starts) - 1, width))


def check_columns(columns, starts, rows, width, faults):
    steps = np.diff(np.arange(rows).repeat(np.diff(starts)) * 2**33 + columns)
    faults[:] = ((columns < 0) | (columns >= width)).any(), (steps <= 0).any()


def sparse_product(values, columns, starts, rows, right, labels, outputs, team, lanes, out):
    if labels is not None:
        right = (labels[:, None] == np.arange(outputs)) * right[:, None]
    out[:] = 0
    out[0] = _matrix(values, columns, starts, len(right)) @ right.reshape(-1, outputs)


class DeviceOnly(np.ndarray):
    """Marks what `upload` made, so that a missing `download` shows in the results' types."""


class NumpyDevice:
    description = "a NumPy stand-in, which is no GPU"
    xp = np
    linalg = np.linalg
    startup_seconds = own_startup_seconds = compile_seconds = 0.0

    def __init__(self, *, with_twins=True):
        self.twins = ChainMap(globals(), families.TWINS) if with_twins else {}
        self.meter = Meter()

    def begin_range(self, name):
        return 0

    def end_range(self, handle):
        """There is no Nsight to tell."""

    def session(self, *, alone=False):
        return turn_at("standin", alone=alone)

    def wait(self, stop_flag=None):
        """A launch has ended by the time that it returns."""

    def is_lost(self):
        return False

    def release_memory(self):
        """NumPy caches none."""

    def upload(self, array):
        if array.dtype.kind not in "biufV":
            raise TypeError(f"a GPU holds no {array.dtype}")
        self.meter.bytes_to_gpu += array.nbytes
        return np.array(array, order="C").view(DeviceOnly)

    def upload_joined(self, parts):
        return self.upload(np.concatenate(parts))

    def download(self, array):
        self.meter.bytes_from_gpu += array.nbytes
        return np.array(array, order="C")

    def map_rows(self, array, compute):
        """Always in two blocks, so that a result that depends on other rows shows."""
        blocks = np.array_split(array, min(len(array), 2))
        return np.concatenate([self.download(compute(self.upload(block))) for block in blocks])

    def launch(self, kernel, dtype, threads, *args):
        arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
        assert all(array.flags.c_contiguous for array in arrays), kernel.name
        assert all(type(arg) in (int, float) for arg in args if np.isscalar(arg)), kernel.name
        assert dtype is None or arrays[0].dtype == dtype
        assert threads > 0
        if kernel.name not in self.twins:
            return emulator.launch(kernel, dtype, threads, *args)
        plain = (np.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args)
        return self.twins[kernel.name](*plain)


class StandinBackend(CupyBackend):
    name = "standin"

    def __init__(self):
        super().__init__(lambda turn: NumpyDevice())


@hookimpl
def gpuaccel_backend():
    return StandinBackend()
