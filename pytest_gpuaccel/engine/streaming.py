"""Deciding whether a call's input goes through the GPU in blocks, and how large those are."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from pytest_gpuaccel.device.interface import Device, DeviceMemoryError

# Three blocks are under way and one is being let go. The rest is for temporaries and results, and
# for the pool, which cannot reuse a block while a small array holds a piece of it.
_BLOCKS_IN_MEMORY = 10
# Larger blocks gain nothing, and leave less for other processes.
_MAX_BLOCK_BYTES = 512 << 20
# With more blocks than this, each of under `_SHORT_BLOCK_BYTES`, the waits would take all the time.
MAX_SHORT_BLOCKS = 4096
_SHORT_BLOCK_BYTES = 16 << 20
# Smaller input is always tried whole first, which spares a small call the question.
_ALWAYS_TRIED_BYTES = 1 << 20
# By how much each further attempt divides the blocks. Some temporaries are far wider than a row.
_DIVISORS = 1, 8, 64


@dataclass(slots=True)
class Streaming:
    """How one attempt at a call treats input that could be streamed."""

    # Whether the call has run out of memory with the GPU to itself.
    is_forced: bool = False
    divisor: int = 1
    # Whether the attempt met such input. If not, smaller blocks would change nothing.
    is_possible: bool = False

    def further_attempts(self) -> Iterator[Streaming]:
        """Yield what to try after this attempt, and then after each other, ran out of memory."""
        last = self
        for divisor in _DIVISORS:
            if not last.is_possible:
                return
            last = Streaming(is_forced=True, divisor=divisor)
            yield last

    def applies(self, device: Device, nbytes: int) -> bool:
        """Tell whether to stream input that would take so many bytes on the device."""
        self.is_possible = True
        return self.is_forced or (nbytes > _ALWAYS_TRIED_BYTES and nbytes > device.total_bytes)

    def block_bytes(self, device: Device, nbytes: int) -> int:
        """Return the size of a block of that input, from the memory that is available now."""
        size = min(device.available_bytes() // _BLOCKS_IN_MEMORY, _MAX_BLOCK_BYTES) // self.divisor
        if size <= min(nbytes // MAX_SHORT_BLOCKS, _SHORT_BLOCK_BYTES):
            raise DeviceMemoryError
        # Rounded, so that a few bytes more or less do not change the order of a seeded fit's sums.
        dropped_bits = max(size.bit_length() - 4, 0)
        return size >> dropped_bits << dropped_bits
