"""Runs of small steps of the incremental SVD in one kernel, with no wait between them.

Nothing is squared, so they suit any data, but they are slower than incremental_windows.py.
"""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel
from pytest_gpuaccel.engine.decomposition.incremental_svd import Spectrum, Summary, shifted_batches
from pytest_gpuaccel.engine.primitives.streamed import Rows
from pytest_gpuaccel.engine.refusals import RefusedInput

_TRIANGULATE_BATCHES = Kernel.for_module(__file__, "triangulate_batches")
_ABSORB_BATCHES = Kernel.for_module(__file__, "absorb_batches")

# Past these, one thread block is too slow for a step's SVD, and for a batch's QR.
MAX_COLUMNS, MAX_BATCH_VALUES = 128, 1 << 21
# A step takes as long as the cube of its columns and a few more. A launch holds so much of that.
_LATENCY_COLUMNS, _WORK_PER_LAUNCH = 12, 1 << 23


def absorb_run(
    device: Device, earlier: Summary, X: Rows, batches: range, sizes: HostArray
) -> Summary:
    """Take in the batches that begin at these rows. `sizes` ranks the columns by their spread."""
    xp, spectrum, width = device.xp, earlier.spectrum, X.shape[1]
    # With the largest columns first, the triangles' rows are nearly orthogonal from the start.
    order = np.argsort(-sizes, kind="stable")
    by_size, unit = device.upload(order), float(spectrum.values[0]) or 1.0
    scales = device.upload(spectrum.kept_values[:, None] / unit)
    kept = xp.ascontiguousarray(xp.take(spectrum.components, by_size, axis=1) * scales)
    with np.errstate(all="ignore"):
        for _, shifted, moves in shifted_batches(device, earlier, X, batches, 2 * X.nbytes):
            shifted /= unit
            _absorb(device, kept, xp.ascontiguousarray(xp.take(shifted, by_size, axis=2)))
            move = moves[-1]
    rows = np.empty((len(kept), width))
    rows[:, order] = device.download(kept)
    if not np.isfinite(rows).all():
        raise RefusedInput
    lengths = np.linalg.norm(rows, axis=1)
    # Past the data's rank a row can be zero, until the fit's last step gives it a direction.
    components = device.upload(rows / np.where(lengths > 0, lengths, 1)[:, None])
    n_rows, mean = (
        earlier.n_rows + len(batches) * batches.step,
        earlier.mean + device.download(move),
    )
    return Summary(n_rows, mean, Spectrum(lengths * unit, components))


def _absorb(device: Device, kept: DeviceArray, batches: DeviceArray) -> None:
    xp, (n_batches, height, width) = device.xp, batches.shape
    if height > width:
        triangles, threads = xp.empty((n_batches, width, width)), n_batches * BLOCK_THREADS
        device.launch(_TRIANGULATE_BATCHES, None, threads, batches, height, width, triangles)
        batches, height = triangles, width
    scratch = xp.empty((len(kept) + height, width)), xp.empty((width, width))
    step = _WORK_PER_LAUNCH // (width + _LATENCY_COLUMNS) ** 3
    for first in range(0, n_batches, step):
        some = batches[first : first + step]
        arguments = kept, len(kept), width, some, len(some), height, *scratch
        device.launch(_ABSORB_BATCHES, None, BLOCK_THREADS, *arguments)
