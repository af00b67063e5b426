"""Keeps fitted state on the device between calls, for as long as it is known to be unchanged."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine import access_tracking
from pytest_gpuaccel.engine.access_tracking import Tracker
from pytest_gpuaccel.engine.snapshots import Snapshot, contents_of_all

T = TypeVar("T")

# Of the GPU's memory, unless the user sets a budget.
_DEFAULT_SHARE = 0.25
# Comparing more takes about as long as uploading it, and the copy takes the host's memory.
_MAX_COMPARED_BYTES = 16 << 20
# Comparing less is quicker than what tracking adds to each read of the model's attributes.
_MIN_TRACKED_BYTES = 256 << 10
# Comparing one more array takes as long as comparing so many more bytes.
_BYTES_PER_ARRAY = 16 << 10
_COMPARISONS_PER_TRY = 32


class Source(NamedTuple):
    """All that some state on the device is made from."""

    # A model, or an ensemble's members, and the names of the attributes of each.
    owners: Sequence[object] = ()
    names: Sequence[str] = ()
    # Gives the arrays to compare, in place of those attributes' `contents`.
    read: Callable[[], list[HostArray]] | None = None
    # Anything else, which is compared with `==`.
    given: tuple[object, ...] = ()

    def arrays(self) -> list[HostArray]:
        """Return the arrays that hold it all, but for `given`."""
        if self.read:
            return self.read()
        return contents_of_all(getattr(owner, name) for owner in self.owners for name in self.names)


@dataclass(slots=True)
class _Entry:
    value: Any
    nbytes: int
    given: tuple[object, ...]
    tracker: Tracker | None
    snapshot: Snapshot | None
    last_use: int = 0
    # Whether it is large enough to be worth tracking, and how often it has been compared instead.
    is_large: bool = False
    n_compared: int = 0

    def is_current(self, source: Source) -> bool:
        if source.given != self.given:
            return False
        if self.tracker and self.tracker.is_untouched(source.owners):
            return True
        if self.snapshot is None:
            return False
        # Whoever read it may be done. Trying costs more than comparing, so it becomes rare.
        self.n_compared += 1
        is_due = self.n_compared.bit_count() == 1 or self.n_compared % _COMPARISONS_PER_TRY == 0
        tracker = Tracker.begin(source.owners, source.names) if self.is_large and is_due else None
        is_same = self.snapshot.matches(source.arrays())
        if is_same and tracker:
            self.tracker = tracker
        return is_same


class _Resident:
    """One model's entries."""

    def __init__(self, model: object, on_death: Callable[[Any], object]) -> None:
        self.entries: dict[Hashable, _Entry] = {}
        # One thread uploads while the others wait. Its references would also put theirs in doubt.
        self.lock = threading.RLock()
        self._model = weakref.ref(model, on_death)


class ResidentModels:
    """The models on one GPU. Past the budget, what was used least recently is freed.

    A model's end can interrupt any line here, so that takes no lock, and loops go over copies.
    """

    def __init__(self, device: Device, budget: int | None = None) -> None:
        self._device = device
        self.budget = int(device.total_bytes * _DEFAULT_SHARE) if budget is None else budget
        self._residents: dict[int, _Resident] = {}
        self._uses = itertools.count()
        self._lock = threading.Lock()
        # At least `nbytes`, which takes a loop over all the models.
        self._most_bytes = 0

    @property
    def nbytes(self) -> int:
        """The memory that is held now."""
        return sum(entry.nbytes for entry, _, _ in self._entries())

    def get(self, model: object, slot: Hashable, source: Source, build: Callable[[], T]) -> T:
        """Return what `build` gives, or gave before. It is shared, and must not be written into."""
        resident = self._residents.get(id(model)) or self._add(model)
        entry = resident.entries.get(slot)
        if entry and entry.is_current(source):
            entry.last_use = next(self._uses)
            return entry.value
        with resident.lock:
            entry = resident.entries.get(slot)
            if entry and entry.is_current(source):
                return entry.value
            entry = None  # so that its memory is free for the new one
            resident.entries.pop(slot, None)
            return self._build(resident, slot, source, build)

    def forget(self, model: object) -> None:
        """Free the state of a model that is being fitted."""
        self._residents.pop(id(model), None)
        access_tracking.touch(model)

    def clear(self) -> None:
        """Free all of it."""
        self._residents.clear()

    def _add(self, model: object) -> _Resident:
        key, residents = id(model), self._residents
        return residents.setdefault(key, _Resident(model, lambda _: residents.pop(key, None)))

    def _build(
        self, resident: _Resident, slot: Hashable, source: Source, build: Callable[[], T]
    ) -> T:
        host_bytes, n_arrays, is_plain = _measure(source.arrays())
        if not (is_plain and self.budget):
            return build()
        cost = host_bytes + n_arrays * _BYTES_PER_ARRAY
        is_large = bool(source.names) and cost >= _MIN_TRACKED_BYTES
        tracker = Tracker.begin(source.owners, source.names) if is_large else None
        snapshot = Snapshot(source.arrays()) if host_bytes <= _MAX_COMPARED_BYTES else None
        if not (tracker or snapshot):
            return build()
        with self._device.lasting():
            value = build()
        nbytes = max(_device_bytes(value), host_bytes if snapshot else 0)
        entry = _Entry(value, nbytes, source.given, tracker, snapshot, next(self._uses), is_large)
        if nbytes <= self.budget and entry.is_current(source):  # another thread may be editing it
            with self._lock:
                self._make_room(nbytes)
                resident.entries[slot] = entry
        return value

    def _make_room(self, nbytes: int) -> None:
        self._most_bytes += nbytes
        if self._most_bytes <= self.budget:
            return
        self._most_bytes = self.nbytes + nbytes
        for entry, resident, slot in sorted(self._entries(), key=lambda each: each[0].last_use):
            if self._most_bytes <= self.budget:
                break
            resident.entries.pop(slot, None)
            self._most_bytes -= entry.nbytes

    def _entries(self) -> list[tuple[_Entry, _Resident, Hashable]]:
        return [
            (entry, resident, slot)
            for resident in self._residents.copy().values()
            for slot, entry in resident.entries.copy().items()
        ]


def _measure(arrays: Sequence[HostArray]) -> tuple[int, int, bool]:
    return sum(array.nbytes for array in arrays), len(arrays), Snapshot.can_hold(arrays)


def _device_bytes(value: Any) -> int:
    if isinstance(value, tuple):
        return sum(map(_device_bytes, value))
    return 0 if value is None else int(value.nbytes)
