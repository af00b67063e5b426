"""The array API backend, for which one of array-api-strict's made-up devices is the GPU."""

from pytest_gpuaccel import hooks
from pytest_gpuaccel.backends.array_api import ArrayApiBackend


class StandinArrayApiBackend(ArrayApiBackend):
    name = "standin-array-api"

    def start(self, worker_index):
        return "a made-up device, which is no GPU"

    @staticmethod
    def is_on_gpu(array):
        return "device1" in repr(getattr(array, "device", ""))


@hooks.hookimpl
def gpuaccel_backend():
    return StandinArrayApiBackend()
