"""Columns of numbers that name categories. Those of one dtype are worked on together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.primitives import sorting
from pytest_gpuaccel.engine.refusals import RefusedInput


class _Block(NamedTuple):
    values: DeviceArray
    # Which of the table's columns its own are.
    numbers: list[int]


class Table:
    def __init__(self, job: Job, blocks: list[_Block]) -> None:
        self._job, self._blocks = job, blocks
        self.shape = len(blocks[0].values), sum(len(block.numbers) for block in blocks)

    @classmethod
    def of_matrix(cls, job: Job, X: DeviceArray) -> Table:
        return cls(job, [_Block(X, list(range(X.shape[1])))])

    @classmethod
    def of_columns(cls, job: Job, columns: Sequence[HostArray]) -> Table:
        blocks = []
        for dtype, numbers in _grouped(each.dtype.newbyteorder("=") for each in columns).items():
            if dtype.kind not in "biuf":
                raise RefusedInput
            joined = job.device.upload_joined([np.asarray(columns[i], dtype) for i in numbers])
            if dtype.kind == "f":
                job.check_finite(joined, allow_nan=True)
            blocks.append(_Block(joined.reshape(len(numbers), -1).T, numbers))
        return cls(job, blocks)

    def distinct(self) -> tuple[list[HostArray], list[HostArray]]:
        """Each column's values, in its own dtype; and how often each occurs."""
        found: dict[int, tuple[HostArray, HostArray]] = {}
        for values, numbers in self._blocks:
            found.update(
                zip(numbers, sorting.unique_by_column(self._job.device, values), strict=True)
            )
        return [found[i][0] for i in sorted(found)], [found[i][1] for i in sorted(found)]

    def places(self, categories: Sequence[HostArray]) -> tuple[DeviceArray, list[HostArray]]:
        """Each value's place among its column's categories, or their number if it is none of them.

        Also one value of each column: an unknown one, where there is any.
        """
        job, device = self._job, self._job.device
        if len(categories) != self.shape[1]:
            raise RefusedInput
        places = None
        samples: dict[int, HostArray] = {}
        for block in self._blocks:
            dtypes = (np.result_type(block.values.dtype, categories[i]) for i in block.numbers)
            for common, own in _grouped(map(sorting.widest_dtype, dtypes)).items():
                numbers = [block.numbers[i] for i in own]
                values = block.values
                if len(own) < len(block.numbers):
                    values = values[:, job.put(own, np.int64)]
                found, rows = sorting.searchsorted_columns(
                    device, values, [categories[i] for i in numbers], common
                )
                sample = device.download(values[rows, device.xp.arange(len(own))])
                samples.update(zip(numbers, sample[:, None], strict=True))
                if found.shape == self.shape:
                    places = found
                    continue
                places = device.xp.empty(self.shape, np.int64) if places is None else places
                places[:, job.put(numbers, np.int64)] = found
        return places, [samples[i] for i in sorted(samples)]


def looked_up(job: Job, places: DeviceArray, tables: list[HostArray], dtype: np.dtype[Any]) -> Any:
    """Each column in its own table. It overwrites `places`."""
    places += job.put(np.cumsum([0, *map(len, tables[:-1])]), np.int64)
    joined = np.concatenate(tables, dtype=dtype, casting="unsafe")
    if dtype.kind == "O":  # only the host holds Python objects
        return joined[job.device.download(places)]
    return job.output(job.put(joined, None)[places])


def _grouped(dtypes: Iterable[np.dtype[Any]]) -> dict[np.dtype[Any], list[int]]:
    groups: dict[np.dtype[Any], list[int]] = {}
    for i, dtype in enumerate(dtypes):
        groups.setdefault(dtype, []).append(i)
    return groups
