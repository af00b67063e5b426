"""The public base classes of backends and extensions."""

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
    """Decides where calls run.

    It implements `run` if it does the computing, or `watch` if something else does.
    """

    name: str

    @abstractmethod
    def plan(self, call: MethodCall) -> Verdict:
        """Return where the call would run. This must need no GPU, and change nothing."""

    def run(self, call: MethodCall) -> Any:
        """Compute a planned call on the GPU and wait for it, or raise `Fallback`.

        Only `gpu` mode calls this.
        """
        raise NotImplementedError("it implements neither run nor watch")

    def watch(self, call: MethodCall) -> Watch | None:
        """Return a generator that sees where the original method runs, or None.

        In `gpu` mode, a generator takes the place of `plan` and `run`.
        """
        return None

    def estimators(self) -> Collection[str]:
        """Return the names of the classes that it can run on the GPU, for `gpuaccel support`."""
        return ()


class Extension(CallHandler):
    """Handles the calls of one library, in place of the backend."""

    # Those to count as calls, each as `module.function`.
    functions: Sequence[str] = ()
    # Those that count as estimators though no scikit-learn class is their base, as `module.Class`.
    classes: Sequence[str] = ()
    # Methods of those classes to count, beyond the names that estimators usually have.
    methods: Sequence[str] = ()

    @abstractmethod
    def claims(self, cls: type) -> bool:
        """Return whether this class of estimator is the library's."""

    def run_without_gpu(self, call: MethodCall) -> Any:
        """Run a call that would raise for want of a GPU, or return NotImplemented.

        Only `predict` mode calls this.
        """
        return NotImplemented


class Backend(CallHandler):
    """Handles every call that no extension claims. `--gpu-backend` chooses one by its `name`."""

    @abstractmethod
    def start(self, worker_index: int) -> str:
        """Get a GPU ready and describe it, or raise `GpuUnavailableError`.

        `worker_index` is 0 in the main process and counts up in workers, to spread them over GPUs.
        Only a process's first call decides.
        """

    def prepare(self, *, predicts: bool) -> None:
        """Get ready for a process's first call, in either mode. It may be called again."""
