"""The extension for skorch."""

from __future__ import annotations

import sys
import threading
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import chain
from types import GeneratorType
from typing import Any

from pytest_gpuaccel.backends.contract import ON_GPU, Extension, Verdict, Watch
from pytest_gpuaccel.backends.hookspecs import hookimpl
from pytest_gpuaccel.backends.library import LibraryExtension, on_the_cpu
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

_MODULE_ON_CPU = Reason(
    "unsupported-parameter",
    "device=None leaves the module where it is, which is not known to be the GPU",
    "use device='cuda'",
    "device=None",
)
_PARTLY_ON_CPU = Reason(
    "fell-back",
    "skorch was asked for the GPU, and some of the net's tensors are elsewhere",
    "move no module off the GPU, and after a change of device call initialize()",
)

# By a net's id, while it is told the CPU: the user's device, and how many calls are under way.
_asked: dict[int, Any] = {}
_calls: Counter[int] = Counter()
_lock = threading.Lock()


class Skorch(LibraryExtension):
    """A skorch net runs wherever the tensors of its PyTorch modules lie."""

    name = "skorch"
    base_class = "NeuralNet"
    classes = ("skorch.NeuralNet",)
    methods = ("forward", "forward_iter")

    def estimators(self) -> list[str]:
        return [f"NeuralNet{kind}" for kind in ("", "Classifier", "BinaryClassifier", "Regressor")]

    def plan(self, call: MethodCall) -> Verdict:
        if reason := self.subclass_reason(call):
            return reason
        device = _device_of(call.estimator)
        if device is None:
            return ON_GPU if _tensor_devices(call.estimator) == {"cuda"} else _MODULE_ON_CPU
        return ON_GPU if _is_cuda(device) else on_the_cpu("device", str(device), "device='cuda'")

    def watch(self, call: MethodCall) -> Watch:
        yield
        verdict = self.plan(call)
        if verdict is ON_GPU and _tensor_devices(call.estimator) - {"cuda"}:
            return _PARTLY_ON_CPU
        return verdict

    def run_without_gpu(self, call: MethodCall) -> Any:
        """Run the call with the CPU as its device, since PyTorch raises for one that it lacks."""
        net = call.estimator
        if not _is_cuda(_device_of(net)) or sys.modules["torch"].cuda.is_available():
            return NotImplemented
        with _device_set_to_cpu(net):
            result = call.stock(net, *call.args, **call.kwargs)
        return _batches(net, result) if type(result) is GeneratorType else result


def _device_of(net: Any) -> Any:
    with _lock:
        return _asked.get(id(net), net.device)


def _is_cuda(device: object) -> bool:
    """Return whether it names a GPU. PyTorch takes a bare number for the index of one."""
    return type(device) is int or str(device).partition(":")[0] == "cuda"


def _tensor_devices(net: object) -> set[str]:
    """Return the kinds of device of its initialized modules, or else of those given."""
    module_type = sys.modules["torch"].nn.Module
    modules = {name: value for name, value in vars(net).items() if isinstance(value, module_type)}
    in_use = [value for name, value in modules.items() if name.endswith("_")] or modules.values()
    tensors = (each for module in in_use for each in chain(module.parameters(), module.buffers()))
    return {tensor.device.type for tensor in tensors}


@contextmanager
def _device_set_to_cpu(net: Any) -> Iterator[None]:
    """Set its device to the CPU. Of calls that overlap, the last to end restores the user's."""
    with _lock:
        _asked.setdefault(id(net), net.device)
        _calls[id(net)] += 1
        net.device = "cpu"
    try:
        yield
    finally:
        with _lock:
            _calls[id(net)] -= 1
            if not _calls[id(net)]:
                del _calls[id(net)]
                net.device = _asked.pop(id(net))


def _batches(net: object, batches: Generator[Any, None, None]) -> Generator[Any, None, None]:
    """Yield each batch on the CPU, since `forward_iter` computes it as it is read."""
    while True:
        with _device_set_to_cpu(net):
            try:
                batch = next(batches)
            except StopIteration:
                return
        yield batch


@hookimpl
def gpuaccel_extension() -> Extension:
    return Skorch()
