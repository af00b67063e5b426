"""A batch of documents on the device, and the work on its single characters.

The GPU finds which characters occur, and Python says what each of those is and becomes. So the
Unicode tables are always those of the running interpreter.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import ne
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.primitives import csr_structure, strings
from pytest_gpuaccel.engine.primitives.strings import Strings

_FIND_CHARACTERS = Kernel.for_module(__file__, "find_characters")
_REPLACE_CHARACTERS = Kernel.for_module(__file__, "replace_characters")
_COLLAPSE_SPACES = Kernel.for_module(__file__, "collapse_spaces")
_MARK_TOKENS = Kernel.for_module(__file__, "mark_tokens")


class _Text(NamedTuple):
    data: DeviceArray
    size: int


class _CharacterSet(NamedTuple):
    code_points: DeviceArray
    size: int


@dataclass(frozen=True)
class Batch:
    """Documents in UTF-8, with `strings.SEPARATOR` after each."""

    device: Device
    data: DeviceArray
    # In order, each character that they may have.
    alphabet: str

    @classmethod
    def of_bytes(cls, device: Device, data: DeviceArray) -> Batch:
        """Find the alphabet of uploaded documents."""
        is_present = device.xp.zeros(sys.maxunicode + 1, bool)
        arguments = _Text(data, len(data)), len(is_present), is_present
        device.launch(_FIND_CHARACTERS, None, len(data), *arguments)
        code_points = device.download(device.xp.flatnonzero(is_present)).tolist()
        return cls(device, data, "".join(map(chr, code_points)))

    def documents(self) -> Strings:
        """Return each document as a string."""
        return strings.split(self.device, self.data, strings.SEPARATOR)

    def replace(self, function: Callable[[str], str]) -> Batch:
        """Replace each character by what the function makes of it."""
        device, size = self.device, len(self.data)
        results = {each: function(each) for each in self.alphabet}
        changed = {each: result for each, result in results.items() if result != each}
        if not changed:
            return self
        replacements = strings.pack(device, changed.values())
        arguments = _Text(self.data, size), self._set_of(list(changed)), replacements
        offsets, new_size = None, size
        widths = (map(len, strings.encoded(each)) for each in (changed, changed.values()))
        if any(map(ne, *widths)):
            sizes = device.xp.empty(size, np.int64)
            device.launch(_REPLACE_CHARACTERS, None, size, *arguments, sizes, None, None)
            offsets = csr_structure.offsets_of(device, sizes)
            new_size = device.download(offsets[-1:]).item()
        data = device.xp.empty(new_size, np.uint8)
        device.launch(_REPLACE_CHARACTERS, None, size, *arguments, None, offsets, data)
        return Batch(device, data, "".join(sorted(set("".join(results.values())))))

    def collapse_spaces(self) -> Batch:
        """Turn each run of two or more white spaces into one plain space."""
        device, size = self.device, len(self.data)
        data, is_kept = device.xp.empty(size, np.uint8), device.xp.empty(size, bool)
        spaces = self._set_of(re.findall(r"\s", self.alphabet))
        device.launch(_COLLAPSE_SPACES, None, size, _Text(self.data, size), spaces, data, is_kept)
        return Batch(device, data[is_kept], "".join(sorted({" ", *self.alphabet})))

    def tokens(self, character_class: str, min_length: int) -> Strings:
        """Return the longest runs of characters of a class of `re`. `min_length` is 1 or 2."""
        xp, size = self.device.xp, len(self.data)
        begins, ends = xp.zeros(size, bool), xp.zeros(size, bool)
        members = self._set_of(re.findall(character_class, self.alphabet))
        arguments = _Text(self.data, size), members, min_length, begins, ends
        self.device.launch(_MARK_TOKENS, None, size, *arguments)
        return Strings(self.data, xp.flatnonzero(begins), xp.flatnonzero(ends))

    def _set_of(self, characters: Sequence[str]) -> _CharacterSet:
        code_points = np.fromiter(map(ord, characters), np.int64)
        return _CharacterSet(self.device.upload(code_points), len(code_points))


def characters_of(device: Device, data: DeviceArray) -> Strings:
    """Return each character of some UTF-8 as a string. A separator counts as one."""
    starts = device.xp.flatnonzero((data & np.uint8(0xC0)) != np.uint8(0x80))
    ends = device.xp.full(len(starts), len(data), np.int64)
    ends[:-1] = starts[1:]
    return Strings(data, starts, ends)
