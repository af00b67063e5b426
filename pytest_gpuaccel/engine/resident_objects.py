"""A matrix of text or other objects that stays on the device, as its columns' codes."""

from __future__ import annotations

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device, DeviceFaultError, DeviceMemoryError
from pytest_gpuaccel.engine.primitives.coded_columns import CodedColumn
from pytest_gpuaccel.engine.residency import HoldsMemory, ResidentArray


class CodedMatrix(ResidentArray, HoldsMemory):
    """An imputer's result. An encoder reads its `columns`, and any other step gets the objects."""

    def __init__(self, device: Device, columns: list[CodedColumn]) -> None:
        super().__init__((len(columns[0].codes), len(columns)), np.dtype(object), self.to_host)
        HoldsMemory.__init__(self)
        self._device = device
        self._held: list[CodedColumn] | HostArray = columns
        # One row, with which the planner can tell the kind of its values.
        self.first_row = np.column_stack([column.values[:1] for column in columns])

    @property
    def columns(self) -> list[CodedColumn] | None:
        """None once it has moved to the host."""
        held = self._held
        return held if isinstance(held, list) else None

    def for_engine(self, device: Device) -> HostArray:
        held = self._held
        if not isinstance(held, list):
            return held
        return np.column_stack([each.values[device.download(each.codes)] for each in held])

    def to_host(self) -> HostArray:
        if self.columns is None:
            return self.for_engine(self._device)
        try:
            with self._device.session():
                return self.for_engine(self._device)
        except (DeviceFaultError, DeviceMemoryError):
            return self.recompute()

    def spill(self) -> None:
        """Move the objects to the host."""
        self._held = self.to_host()
