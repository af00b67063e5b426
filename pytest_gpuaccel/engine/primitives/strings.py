"""Strings on the device: packing, exact matching, sorting and unpacking."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.primitives.csr_structure import offsets_of

_INSERT_STRINGS = Kernel.for_module(__file__, "insert_strings")
_COPY_STRINGS = Kernel.for_module(__file__, "copy_strings")
_MERGE_STRINGS = Kernel.for_module(__file__, "merge_strings")

# A byte that UTF-8 never has.
SEPARATOR = b"\xff"
# All the bits. The tests clear them, so that every hash collides.
_HASH_MASK = -1
# Python's strings can hold lone surrogates, which this keeps apart from all other characters.
_CODEC = "utf-8", "surrogatepass"


class Strings(NamedTuple):
    """Ranges of one array of bytes, which may overlap: the struct in strings.cuh."""

    data: DeviceArray
    starts: DeviceArray
    # A null ends before it starts.
    ends: DeviceArray

    @property
    def size(self) -> int:
        return len(self.starts)

    def take(self, chosen: DeviceArray) -> Strings:
        """Return those with these numbers. They share the bytes."""
        return Strings(self.data, self.starts[chosen], self.ends[chosen])


def encoded(texts: Collection[str]) -> Iterator[bytes]:
    """Yield each in UTF-8."""
    return map(str.encode, texts, *map(repeat, _CODEC))


def pack(device: Device, texts: Collection[str]) -> Strings:
    """Upload Python's strings, at least one, in UTF-8."""
    joined, separator = "\0".join(texts).encode(*_CODEC), b"\0"
    if joined.count(separator) >= len(texts):  # some hold NUL themselves
        joined, separator = SEPARATOR.join(encoded(texts)), SEPARATOR
    return split(device, device.upload(np.frombuffer(joined + separator, np.uint8)), separator)


def pack_bytes(device: Device, values: Collection[bytes]) -> Strings:
    """Upload Python's `bytes`."""
    offsets = device.upload(np.fromiter(map(len, (b"", *values)), np.int64).cumsum())
    data = device.upload(np.frombuffer(b"".join(values), np.uint8))
    return Strings(data, offsets[:-1], offsets[1:])


def split(device: Device, data: DeviceArray, separator: bytes) -> Strings:
    """Return the strings in bytes where one separator follows each."""
    ends = device.xp.flatnonzero(data == np.uint8(ord(separator)))
    starts = device.xp.zeros(len(ends), np.int64)
    starts[1:] = ends[:-1] + 1
    return Strings(data, starts, ends)


def unpack(device: Device, strings: Strings) -> list[str]:
    """Download UTF-8 strings, at least one, as Python's."""
    joined = device.download(join(device, strings, SEPARATOR).data)[:-1].tobytes()
    if b"\0" in joined:
        return [each.decode(*_CODEC) for each in joined.split(SEPARATOR)]
    return joined.replace(SEPARATOR, b"\0").decode(*_CODEC).split("\0")


def join(device: Device, strings: Strings, padding: bytes, *, both_sides: bool = False) -> Strings:
    """Copy strings, at least one, into new bytes, with the byte `padding` after each or around."""
    lengths, before = strings.ends - strings.starts, int(both_sides)
    offsets = offsets_of(device, lengths + (1 + before))
    data = device.xp.full(device.download(offsets[-1:]).item(), ord(padding), np.uint8)
    starts = offsets[:-1] + before
    device.launch(_COPY_STRINGS, None, strings.size, strings, strings.size, starts, data)
    return Strings(data, starts, starts + lengths)


def concatenate(device: Device, first: Strings, second: Strings) -> Strings:
    """Return the strings of both, in turn."""
    shift = len(first.data)
    shifted = second.data, second.starts + shift, second.ends + shift
    return Strings(*map(device.xp.concatenate, zip(first, shifted, strict=True)))


def first_equal(device: Device, strings: Strings) -> DeviceArray:
    """Return, for each of at least one string, the number of the first with the same bytes."""
    capacity = 1 << (2 * strings.size - 1).bit_length()
    table, slots = device.xp.full(capacity, -1, np.int64), device.xp.empty(strings.size, np.int64)
    arguments = strings, strings.size, _HASH_MASK, table, capacity, slots
    device.launch(_INSERT_STRINGS, None, strings.size, *arguments)
    return table[slots]


def factorize(device: Device, strings: Strings) -> tuple[DeviceArray, DeviceArray]:
    """Number the distinct strings as they first appear.

    Return each string's code, and for each code the first string that has it.
    """
    xp, first = device.xp, first_equal(device, strings)
    distinct = xp.flatnonzero(first == xp.arange(strings.size))
    return xp.searchsorted(distinct, first), distinct


def search(device: Device, strings: Strings, known: Strings) -> DeviceArray:
    """Return each string's index among the known ones. An unknown one gets their number."""
    first = first_equal(device, concatenate(device, known, strings))
    return device.xp.minimum(first[known.size :], known.size)


def argsort(device: Device, strings: Strings) -> DeviceArray:
    """Return the order in which Python would sort them."""
    size = strings.size
    order, merged = device.xp.arange(size), device.xp.empty(size, np.int64)
    for step in range((size - 1).bit_length()):
        device.launch(_MERGE_STRINGS, None, size, strings, size, 1 << step, order, merged)
        order, merged = merged, order
    return order
