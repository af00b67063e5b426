"""Counting what each thread's calls move and hold."""

from __future__ import annotations

import threading

from pytest_gpuaccel.results.records import Usage


class Meter(threading.local):
    """The bytes that one thread has moved, and the most that the memory pool has held."""

    bytes_to_gpu = 0
    bytes_from_gpu = 0
    peak_bytes = 0
    # Allocated since the peak was last looked at.
    unseen_bytes = 0

    def take(self) -> Usage:
        """Read it, and start again from nothing."""
        usage = Usage(self.bytes_to_gpu, self.bytes_from_gpu, self.peak_bytes)
        vars(self).clear()
        return usage
