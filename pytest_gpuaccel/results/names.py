"""The names that rows show: a class's own, with its module where another class has it too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from pytest_gpuaccel.results.records import Record


class Names:
    """Names the classes and functions of some records, so that no two look the same."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._modules: dict[str, set[str]] = defaultdict(set)
        for record in records:
            self._modules[record.estimator].add(record.module)

    def is_shared(self, record: Record) -> bool:
        """Return whether a class of another module has the same name."""
        return len(self._modules[record.estimator]) > 1

    def of_owner(self, record: Record) -> str:
        """Return the name of the class, or of the function with its module."""
        if record.is_function:
            return record.name
        if self.is_shared(record):
            return f"{record.module or 'sklearn'}.{record.estimator}"
        return record.estimator

    def of_call(self, record: Record) -> str:
        """Return the name of the method with its class, or of the function with its module."""
        return record.name if record.is_function else f"{self.of_owner(record)}.{record.method}"
