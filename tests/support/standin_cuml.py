"""Real cuml.accel, whose GPU estimators compute with scikit-learn.

Its proxies, its rules for parameters, its checks of input, and which methods each GPU estimator has
are all cuML's own. So its dispatch runs to the end with no GPU.
"""

import sklearn

from pytest_gpuaccel import hooks
from pytest_gpuaccel.backends.cuml.backend import CumlBackend
from pytest_gpuaccel.compat import cuml_private
from pytest_gpuaccel.dispatch import context


def stand_in_for(gpu_class):
    class OnTheCpu:
        _cpu_class_path = gpu_class._cpu_class_path

        def __init__(self, given, parameters):
            self._real, self._model = gpu_class(**parameters), sklearn.clone(given)

        @staticmethod
        def _params_from_cpu(model):
            return {"given": model, "parameters": gpu_class._params_from_cpu(model)}

        @classmethod
        def from_sklearn(cls, model):
            loaded = cls(**cls._params_from_cpu(model))
            loaded._model = model
            return loaded

        def set_params(self, given, parameters):
            self._model.set_params(**given.get_params())

        def _sync_attrs_to_cpu(self, model):
            own = model.get_params(deep=False)
            vars(model).update({k: v for k, v in vars(self._model).items() if k not in own})

        def __sklearn_is_fitted__(self):
            return any(name.endswith("_") for name in vars(self._model))

        def __sklearn_tags__(self):
            return self._real.__sklearn_tags__()

        def __getattr__(self, name):
            if name.endswith("_"):
                return getattr(self._model, name)
            getattr(self._real, name)  # so that it lacks what the real one does

            def method(*args, **kwargs):
                # Or this file would pass for a user's, whose calls count.
                with context.entered(context.Context(context.OFF)):
                    result = getattr(self._model, name)(*args, **kwargs)
                return self if result is self._model else result

            return method

    return OnTheCpu


class StandinCumlBackend(CumlBackend):
    name = "standin-cuml"

    def start(self, worker_index):
        return "cuml.accel on a stand-in, which is no GPU"

    def switch_on(self):
        import cuml.accel

        cuml.accel.install(disable_uvm=True)
        for proxy in cuml_private.proxies().values():
            if proxy._gpu_class.__name__ != "OnTheCpu":
                proxy._gpu_class = stand_in_for(proxy._gpu_class)


@hooks.hookimpl
def gpuaccel_backend():
    return StandinCumlBackend()
