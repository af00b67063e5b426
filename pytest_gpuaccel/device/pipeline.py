"""Computing on one block of rows while the next arrive and the last results leave."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from itertools import islice

import cupy
import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.transfer import Stager, Transfer

# Few blocks, since a small copy or a wait takes a millisecond while the threads fill the bus.
_BLOCKS = 6
_MAX_BLOCK_BYTES = 512 << 20
# Under this, those waits cost more than overlapping saves.
PIPELINED_BYTES = 256 << 20
# Blocks under way in each direction. More than one, so that no thread idles between blocks.
_DEPTH = 2


def map_blocks(
    stager: Stager, array: HostArray, compute: Callable[[DeviceArray], DeviceArray]
) -> HostArray:
    """As `Device.map_rows`, with the uploads, the computing and the downloads overlapped."""
    block_bytes = min(-(-array.nbytes // _BLOCKS), _MAX_BLOCK_BYTES)
    step = -(-block_bytes // array[0].nbytes)
    blocks = ([array[start : start + step]] for start in range(0, len(array), step))
    with closing(upload_blocks(stager, blocks)) as uploads:
        return download_blocks(stager, (compute(each.pop()) for each in uploads), len(array))


def upload_blocks(
    stager: Stager, blocks: Iterable[Sequence[HostArray]]
) -> Generator[list[DeviceArray], None, None]:
    """As `Device.upload_blocks`."""
    waiting = iter(blocks)
    # For each array of each block, whether it travels as its transpose, and its copy.
    arriving: deque[list[tuple[bool, Transfer]]] = deque()
    try:
        while True:
            for block in islice(waiting, 1 + _DEPTH - len(arriving)):
                arriving.append([])
                for array in block:
                    arriving[-1].append(_start_upload(stager, array))
            if not arriving:
                return
            uploaded = [_finish_upload(*each) for each in arriving[0]]
            arriving.popleft()
            yield uploaded
            del uploaded  # before the next is allocated
    finally:
        for started in arriving:
            for _, transfer in started:
                transfer.wait()


def download_blocks(stager: Stager, blocks: Iterable[DeviceArray], n_rows: int) -> HostArray:
    """As `Device.download_blocks`."""
    leaving: deque[Transfer] = deque()
    output, start = None, 0
    try:
        for block in map(cupy.ascontiguousarray, blocks):
            if output is None:
                output = np.empty((n_rows, *block.shape[1:]), block.dtype)
            leaving.append(stager.start_download(block, output[start : start + len(block)]))
            start += len(block)
            while len(leaving) > (_DEPTH if start < n_rows else 0):
                leaving.popleft().finish()
    finally:
        for transfer in leaving:
            transfer.wait()
    assert output is not None
    assert start == n_rows
    return output


def _start_upload(stager: Stager, array: HostArray) -> tuple[bool, Transfer]:
    """Rows of an F-ordered array go column by column. The GPU transposes faster than the host."""
    is_by_column = array.ndim == 2 and abs(array.strides[0]) < abs(array.strides[1])
    sent = array.T if is_by_column else array
    return is_by_column, stager.start_upload([sent], cupy.empty(sent.shape, sent.dtype))


def _finish_upload(is_by_column: bool, transfer: Transfer) -> DeviceArray:
    arrived = transfer.finish()
    return cupy.ascontiguousarray(arrived.T) if is_by_column else arrived
