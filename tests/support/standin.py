"""A device made of NumPy, so that the GPU algorithms run where there is no GPU.

It registers as the backend "standin" through the entry point beside this file, as any other
package's backend would. A kernel runs on the emulator, but for the few that are too slow there.
Each of those has a NumPy equivalent here, and the kernel's tests hold the two together.
"""

from collections import deque
from contextlib import nullcontext

import emulator
import kernel_arguments
import numpy as np
from device_arrays import Namespace, StandinArray, refuse_host_arrays
from scipy import linalg, sparse

from pytest_gpuaccel.backends.cupy import CupyBackend
from pytest_gpuaccel.backends.hookspecs import hookimpl
from pytest_gpuaccel.device.meter import Meter
from pytest_gpuaccel.device.sharing import GpuLock
from pytest_gpuaccel.settings import float64_speed_from_environment


def reduce_partials(partials, n_partials, n_entries, n_sums, reduced):
    table = partials.reshape(n_partials, n_entries)
    reduced.reshape(-1)[:] = np.r_[table[:, :n_sums].sum(axis=0), table[:, n_sums:].min(axis=0)]


def row_distances(X, n_rows, n_columns, points, n_points, labels, distances):
    for i, point in enumerate(points if labels is None else [points[labels]]):
        distances[i] = np.square(X - point, dtype=np.float64).sum(axis=1)


def sum_rows_by_label(
    X, n_rows, n_columns, labels, weights, n_labels, n_tiles, n_partials, partials
):
    partials[:] = 0
    np.add.at(partials[0], labels, np.column_stack([X * weights[:, None], weights]))


def nearest_centers(X, n_rows, n_features, centers, bias, n_clusters, labels, changed, listed):
    rows = slice(None) if listed is None else listed[1 : 1 + listed[0]]
    nearest = (X[rows] @ centers.T + bias).argmax(axis=1)
    if changed is not None and (labels[rows] != nearest).any():
        changed[0] = 1
    labels[rows] = nearest


def update_centers(centers, n_clusters, n_features, partials, n_partials, new, bias, statistics):
    sums = partials.sum(axis=0)
    with np.errstate(all="ignore"):
        new[:] = sums[:, :-1] / sums[:, -1:]
    bias[:] = -np.square(new, dtype=np.float64).sum(axis=1) / 2
    shifts = np.square(new - centers, dtype=np.float64).sum(axis=1)
    statistics[:] = np.column_stack([sums[:, -1], shifts]).ravel()


def candidate_potentials(X, n_columns, given, candidates, best, seeding):
    weights, closest, potentials = map(np.asarray, seeding[-3:])
    distances = given if X is None else [np.square(X - X[i]).sum(axis=1) for i in candidates]
    closest[:] = np.minimum(distances, closest[:, best[0]]).T
    starts = np.arange(0, len(closest), seeding.chunk_rows)
    potentials[:] = np.add.reduceat(closest * weights[:, None], starts).T


def chebyshev_step(values, indices, indptr, n_rows, n_vectors, center, scale, current, previous):
    S = sparse.csr_array((values, indices, indptr), (n_rows, n_rows))
    previous[:] = scale * (S @ current - center * current) - previous


NUMPY_KERNELS = {
    function.__name__: function
    for function in (
        reduce_partials,
        row_distances,
        sum_rows_by_label,
        nearest_centers,
        update_centers,
        candidate_potentials,
        chebyshev_step,
    )
}


class NumpyDevice:
    description = "a NumPy stand-in, which is no GPU"
    # More than one, so that `n_jobs` starts the workers that many tests are about.
    n_gpus = 2
    index = 0
    total_bytes = 8 << 30
    has_tensor_cores = True
    xp = Namespace(np)
    linalg = Namespace(np.linalg)
    startup_seconds = own_startup_seconds = compile_seconds = 0.0

    def __init__(self, *, with_numpy_kernels=True):
        self.numpy_kernels = dict(NUMPY_KERNELS) if with_numpy_kernels else {}
        self.meter = Meter()
        self.has_slow_float64 = float64_speed_from_environment() == "slow"

    def begin_range(self, name):
        return 0

    def end_range(self, handle):
        """There is no Nsight to tell."""

    def session(self, *, alone=False):
        return GpuLock("standin", alone=alone)

    def on_stream(self, handle):
        return nullcontext()

    def move(self, array, gpu):
        if array.__dlpack_device__()[1] == gpu:
            return array
        copy = np.array(array).view(StandinArray)
        copy.gpu = gpu
        return copy

    def lasting(self):
        return nullcontext()

    def wait(self, stop_flag=None):
        """A launch has ended by the time that it returns."""

    def is_lost(self):
        return False

    def release_memory(self):
        """NumPy caches none."""

    def available_bytes(self):
        return self.total_bytes

    def upload(self, array):
        if array.dtype.kind not in "biufV":
            raise TypeError(f"a GPU holds no {array.dtype}")
        copy = np.array(array, order="C").view(StandinArray)
        self.meter.bytes_to_gpu += 0 if isinstance(array, StandinArray) else array.nbytes
        return copy

    def upload_joined(self, parts):
        return self.upload(np.concatenate(parts))

    def download(self, array):
        refuse_host_arrays([array], "download")
        self.meter.bytes_from_gpu += array.nbytes
        return np.array(array, order="C")

    def upload_blocks(self, blocks):
        """As on the real device, it is two blocks ahead, and a patch on `upload` misses it."""
        arrived = deque()
        for block in blocks:
            arrived.append([NumpyDevice.upload(self, array) for array in block])
            if len(arrived) > 2:
                yield arrived.popleft()
        while arrived:
            yield arrived.popleft()

    def download_blocks(self, blocks, n_rows):
        leaving, parts = deque(maxlen=2), []
        for block in blocks:
            leaving.append(block)
            parts.append(NumpyDevice.download(self, block))
        assert sum(map(len, parts)) == n_rows
        return np.concatenate(parts)

    def map_rows(self, array, compute):
        """Always in two blocks, so that a result that depends on other rows shows."""
        blocks = np.array_split(array, min(len(array), 2))
        return np.concatenate([self.download(compute(self.upload(block))) for block in blocks])

    def cholesky(self, matrix):
        assert matrix.flags.c_contiguous
        refuse_host_arrays([matrix], "cholesky")
        factor, status = linalg.get_lapack_funcs("potrf", [matrix])(np.asarray(matrix))
        matrix[...] = np.where(np.tri(len(matrix), k=-1, dtype=bool), np.nan, factor)
        return not status

    def cholesky_solve(self, factor, targets):
        refuse_host_arrays([factor, targets], "cholesky_solve")
        columns = np.asarray(targets, factor.dtype).T
        solution = linalg.cho_solve((np.asarray(factor), False), columns, check_finite=False)
        return np.array(solution.T, order="C").view(StandinArray)

    def launch(self, kernel, dtype, threads, *args):
        values = list(kernel_arguments.checked_values(kernel, args))
        arrays = [arg for arg in values if isinstance(arg, np.ndarray)]
        assert all(array.flags.c_contiguous for array in arrays), kernel.name
        assert all(type(arg) in (int, float) for arg in values if np.isscalar(arg)), kernel.name
        assert dtype is None or any(array.dtype == dtype for array in arrays)
        assert threads > 0
        refuse_host_arrays(arrays, kernel.name)
        if kernel.name not in self.numpy_kernels:
            return emulator.launch(kernel, dtype, threads, *args)
        plain = (np.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args)
        return self.numpy_kernels[kernel.name](*plain)


class StandinBackend(CupyBackend):
    name = "standin"

    def __init__(self):
        super().__init__(lambda worker_index: NumpyDevice())


@hookimpl
def gpuaccel_backend():
    return StandinBackend()
