"""Mocks of CuPy, torch and cuDF, whose data is the stand-in's and refuses to become NumPy's."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pandas as pd
from device_arrays import StandinArray

_current = SimpleNamespace(gpu=0)


def on_gpu(values, gpu=None):
    array = np.array(values).view(StandinArray)
    array.gpu = _current.gpu if gpu is None else gpu
    return array


class _OnGpu:
    def __init__(self, array):
        self.array = array

    def __array__(self, *args, **kwargs):
        raise TypeError("this data is on a GPU")


class DlpackArray(_OnGpu):
    def __dlpack_device__(self):
        return 2, self.array.gpu


class InterfaceArray(_OnGpu):
    def __init__(self, array):
        super().__init__(array)
        self.__cuda_array_interface__ = {"data": (1 + array.gpu, False), "version": 3}


class Tensor(DlpackArray):
    shape = property(lambda self: self.array.shape)
    dtype = property(lambda self: self.array.dtype)
    device = property(lambda self: self.array.gpu)

    def detach(self):
        return self

    def cpu(self):
        return SimpleNamespace(numpy=self.array.get)

    def new_empty(self, size, device):
        empty = SimpleNamespace(dtype=self.dtype, numpy=lambda: np.empty(size, self.dtype))
        return SimpleNamespace(detach=lambda: empty)


class CudfData(_OnGpu):
    __module__ = "cudf.core.frame"

    def __getattr__(self, name):
        if name not in ("ndim", "size", "shape", "dtypes", "columns", "iloc"):
            raise AttributeError(name)
        return getattr(self.array, name)

    def __getitem__(self, rows):
        return CudfData(self.array[rows])

    def to_pandas(self):
        return self.array.copy()

    def astype(self, dtype):
        return CudfData(self.array.astype(dtype))

    def to_cupy(self, na_value):
        return on_gpu(self.array.to_numpy())


@contextmanager
def _device(gpu):
    before, _current.gpu = _current.gpu, gpu
    yield
    _current.gpu = before


cupy = SimpleNamespace(
    ndarray=StandinArray,
    asarray=lambda value: value.array if isinstance(value, InterfaceArray) else on_gpu(value),
    from_dlpack=lambda value: value.array,
    cuda=SimpleNamespace(
        Device=_device,
        runtime=SimpleNamespace(pointerGetAttributes=lambda at: SimpleNamespace(device=at - 1)),
    ),
)
torch = SimpleNamespace(
    Tensor=Tensor,
    bfloat16=object(),
    from_dlpack=Tensor,
    tensor=lambda values, device: Tensor(on_gpu(values, device)),
    cuda=SimpleNamespace(current_stream=lambda gpu: SimpleNamespace(cuda_stream=77)),
)
cudf = SimpleNamespace(from_pandas=CudfData)


def as_pandas(values):
    """A series, or a frame with named columns."""
    return pd.Series(values) if values.ndim == 1 else pd.DataFrame(values).add_prefix("x")
