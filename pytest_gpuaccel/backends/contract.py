"""What dispatch asks of a backend."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from pytest_gpuaccel.backends.comparison import Agreement
from pytest_gpuaccel.results.records import NO_USAGE, Reason, Usage

# The name of the file that holds the code of every method wrapper.
WRAPPER_FILE = "wrapper_importlib_bootstrap.py"


class MethodCall(NamedTuple):
    estimator: Any
    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # The function that would have run without dispatch.
    stock: Callable[..., Any]

    @property
    def name(self) -> str:
        return f"{type(self.estimator).__name__}.{self.method}"

    @property
    def data(self) -> Any:
        """The first argument: `X`, or a label encoder's `y`."""
        if self.args:
            return self.args[0]
        return self.kwargs.get("X", self.kwargs.get("y"))


class Fallback(Exception):
    """A GPU attempt gave up, leaving the estimator and the input as they were."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


class Backend(ABC):
    name: str

    @abstractmethod
    def plan(self, call: MethodCall) -> Reason | None:
        """None where the call belongs on the GPU. Both modes ask, so this must need no GPU."""

    @abstractmethod
    def start(self, turn: int) -> str:
        """Get a GPU ready and describe it, or raise `GpuUnavailableError`.

        `turn` is 0 in the main process and counts up in its workers, to spread them over GPUs.
        Only a process's first call decides.
        """

    @abstractmethod
    def run(self, call: MethodCall) -> Any:
        """Compute a planned call on the GPU and wait for it, or raise `Fallback`."""

    def run_on_cpu(self, call: MethodCall) -> Any:
        """Compute a fallback that needs help, or return NotImplemented to leave it to stock."""
        return NotImplemented

    def agreement(self, estimator: Any) -> Agreement:
        """How `--gpu-verify` compares this estimator's results with scikit-learn's."""
        return Agreement()

    @property
    def startup_seconds(self) -> float:
        """Time spent so far on starting and compiling, which is not charged to calls."""
        return 0.0

    @property
    def own_startup_seconds(self) -> float:
        """The part of `startup_seconds` that this thread spent."""
        return self.startup_seconds

    @property
    def compile_seconds(self) -> float:
        """The part of `startup_seconds` that went on compiling."""
        return 0.0

    def take_usage(self) -> Usage:
        """What this thread's calls have moved and held since it last asked."""
        return NO_USAGE

    def begin_range(self, name: str) -> int | None:
        """Mark a stretch of time for the GPU's own profilers. None where nothing was marked."""
        return None

    def end_range(self, handle: int) -> None:  # noqa: B027
        """End the stretch for which `begin_range` gave this."""
