"""What dispatch asks of a backend, and of an extension."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Sequence
from enum import Enum
from typing import Any, Literal

from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason


class _Place(Enum):
    GPU = "gpu"


# Not None, which a method that forgot to answer would give.
ON_GPU: Literal[_Place.GPU] = _Place.GPU
Verdict = Literal[_Place.GPU] | Reason
# Yields once, while the call runs; is sent its result; and returns where it ran.
Watch = Generator[None, Any, Verdict]


class CallHandler(ABC):
    """It implements `run` if it does the computing, or `watch` if something else does."""

    name: str

    @abstractmethod
    def plan(self, call: MethodCall) -> Verdict:
        """Where the call would run. It must need no GPU, and change nothing."""

    def run(self, call: MethodCall) -> Any:
        """In `gpu` mode, compute a planned call there and wait for it, or raise `Fallback`."""
        raise NotImplementedError("it implements neither run nor watch")

    def watch(self, call: MethodCall) -> Watch | None:
        """In `gpu` mode, see where the stock call runs, in place of `plan` and `run`."""
        return None

    def estimators(self) -> Collection[str]:
        """The names of the classes that it can run on the GPU, for `gpuaccel support`."""
        return ()


class Extension(CallHandler):
    """Places the calls of one library, in place of the backend."""

    # Those to count as calls, each as `module.function`.
    functions: Sequence[str] = ()
    # Those that count as estimators though no scikit-learn class is their base, as `module.Class`.
    classes: Sequence[str] = ()
    # Methods of those classes to count, beyond the names that estimators usually have.
    methods: Sequence[str] = ()

    @abstractmethod
    def claims(self, cls: type) -> bool:
        """Whether this class of estimator is the library's."""

    def run_without_gpu(self, call: MethodCall) -> Any:
        """In `predict` mode, make a call that would raise for want of a GPU; or NotImplemented."""
        return NotImplemented


class Backend(CallHandler):
    @abstractmethod
    def start(self, turn: int) -> str:
        """Get a GPU ready and describe it, or raise `GpuUnavailableError`.

        `turn` is 0 in the main process and counts up in its workers, to spread them over GPUs.
        Only a process's first call decides.
        """

    def prepare(self, *, predicts: bool) -> None:
        """Called in each process before its first call, in either mode, and maybe again."""
