"""Arrays for the stand-in that refuse to mix with host arrays, as CuPy's do."""

import numpy as np

from pytest_gpuaccel.device import arrays


def refuse_host_arrays(values, where):
    for value in values:
        if type(value) is np.ndarray:
            raise TypeError(f"{where} was given a host array, which must be uploaded first")
        if isinstance(value, list | tuple):
            refuse_host_arrays(value, where)


def _on_device(result):
    if type(result) is np.ndarray:
        return result.view(StandinArray)
    return tuple(map(_on_device, result)) if isinstance(result, tuple) else result


def _plain(value):
    return value.view(np.ndarray) if isinstance(value, StandinArray) else value


def _has_negative_nan(array):
    return array.ndim == 1 and array.dtype.kind == "f" and np.signbit(array[array != array]).any()


def _argsort(array, *args, **kwargs):
    """CuPy sorts a vector by its bits, so a negative NaN comes first."""
    array = _plain(array)
    if _has_negative_nan(array):
        return np.lexsort((array, ~(np.isnan(array) & np.signbit(array))))
    return np.argsort(array, *args, **kwargs)


def _sort(array, *args, **kwargs):
    array = _plain(array)
    return array[_argsort(array)] if _has_negative_nan(array) else np.sort(array, *args, **kwargs)


class StandinArray(np.ndarray):
    """Its type also makes a missing `download` show in a result."""

    # A test can say that one lies on another GPU. What is made from it does not.
    gpu = 0

    def __dlpack_device__(self):
        return 1, self.gpu

    def __array_ufunc__(self, ufunc, method, *inputs, out=(), **options):
        refuse_host_arrays((*inputs, *out), ufunc.__name__)
        options = {name: _plain(value) for name, value in options.items()}
        if out:
            options["out"] = tuple(map(_plain, out))
        result = getattr(ufunc, method)(*map(_plain, inputs), **options)
        return out[0] if len(out) == 1 else _on_device(result)

    def sort(self, *args, **kwargs):
        self[...] = _sort(self, *args, **kwargs)

    def get(self):
        return np.array(self, order="C")


arrays.STAND_INS = (StandinArray,)


class _Function:
    def __init__(self, function):
        self._function = function

    def __call__(self, *args, **kwargs):
        refuse_host_arrays(args, f"xp.{self._function.__name__}")
        return _on_device(self._function(*args, **kwargs))

    def __getattr__(self, name):  # a ufunc's `at`
        return _Function(getattr(self._function, name))


class Namespace:
    """A module of NumPy's, whose functions take and give only the stand-in's arrays."""

    ndarray = StandinArray

    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        own = {"argsort": _argsort, "sort": _sort}.get(name)
        vars(self)[name] = function = _Function(own or getattr(self._module, name))
        return function
