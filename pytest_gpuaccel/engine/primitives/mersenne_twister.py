"""The draws of a NumPy `RandomState`, made on the device. It is left where they would leave it."""

from __future__ import annotations

from typing import Any

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import BLOCK_THREADS, Kernel

_GENERATE_MT19937 = Kernel.for_module(__file__, "generate_mt19937")
_WORDS = 624
_MAX_FRACTIONS = 1 << 22


def uniform(device: Device, generator: np.random.RandomState, size: int) -> DeviceArray:
    """Return what `generator.uniform(size=size)` would."""
    if not _is_twister(generator):
        return device.upload(generator.uniform(size=size))
    found = device.xp.empty(size)
    for start in range(0, size, _MAX_FRACTIONS):
        ahead = _Lookahead(device, generator, min(size - start, _MAX_FRACTIONS))
        found[start : start + len(ahead.fractions)] = ahead.fractions
        ahead.use(len(ahead.fractions))
    return found


def standard_normal(device: Device, generator: np.random.RandomState, size: int) -> DeviceArray:
    """Return what `generator.standard_normal(size)` would, by Marsaglia's polar method."""
    if not _is_twister(generator):
        return device.upload(generator.standard_normal(size))
    xp, found, done = device.xp, device.xp.empty(size), 0
    if size and _state(generator)["has_gauss"]:  # the second of an earlier pair
        found[0], done = generator.standard_normal(), 1
    while pairs := (size - done) // 2:
        ahead = _Lookahead(device, generator, min(2 * (pairs + pairs // 3 + 8), _MAX_FRACTIONS))
        points = 2 * ahead.fractions.reshape(-1, 2) - 1
        squared_radii = points[:, 0] * points[:, 0] + points[:, 1] * points[:, 1]
        inside = xp.flatnonzero((squared_radii < 1) & (squared_radii > 0))[:pairs]
        factors = xp.sqrt(-2 * xp.log(squared_radii[inside]) / squared_radii[inside])
        found[done : done + 2 * len(inside)] = (points[inside][:, ::-1] * factors[:, None]).ravel()
        done += 2 * len(inside)
        ahead.use(
            2 * int(device.download(inside[-1:])[0]) + 2 if len(inside) == pairs else points.size
        )
    if done < size:  # so that the generator keeps the other of the pair
        found[done] = generator.standard_normal()
    return found


class _Lookahead:
    """The generator's next uniform doubles, of 53 bits from two words each."""

    def __init__(self, device: Device, generator: np.random.RandomState, wanted: int) -> None:
        self._device, self._generator, twister = device, generator, _state(generator)["state"]
        self._first = int(twister["pos"])
        n_states = (self._first + 2 * wanted) // _WORDS + 1
        self._states, words = (device.xp.empty((n_states, _WORDS), np.uint32) for _ in range(2))
        self._states[0] = device.upload(twister["key"])
        device.launch(_GENERATE_MT19937, None, BLOCK_THREADS, self._states, n_states, words)
        words = words.ravel()[self._first : self._first + 2 * wanted]
        self.fractions = ((words[::2] >> 5).astype(np.float64) * 2**26 + (words[1::2] >> 6)) / 2**53

    def use(self, fractions: int) -> None:
        """Advance the generator past so many of them."""
        state_index, last = divmod(self._first + 2 * fractions - 1, _WORDS)
        twister = {"key": self._device.download(self._states[state_index]), "pos": last + 1}
        self._generator.set_state(_state(self._generator) | {"state": twister})


def _state(generator: np.random.RandomState) -> Any:
    return generator.get_state(legacy=False)


def _is_twister(generator: np.random.RandomState) -> bool:
    return bool(_state(generator)["bit_generator"] == "MT19937")
