"""Computing on one block of rows while the next arrive and the last results leave."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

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
    starts = range(0, len(array), step)
    arriving: deque[Transfer] = deque()
    leaving: deque[Transfer] = deque()
    output = None
    try:
        for index, start in enumerate(starts):
            for ahead in starts[index + len(arriving) : index + 1 + _DEPTH]:
                block = array[ahead : ahead + step]
                arriving.append(stager.start_upload([block], cupy.empty(block.shape, block.dtype)))
            result = cupy.ascontiguousarray(compute(arriving.popleft().finish()))
            if output is None:
                output = np.empty((len(array), *result.shape[1:]), result.dtype)
            leaving.append(stager.start_download(result, output[start : start + step]))
            while len(leaving) > (_DEPTH if arriving else 0):
                leaving.popleft().finish()
    finally:
        for transfer in (*arriving, *leaving):
            transfer.wait()
    assert output is not None
    return output
