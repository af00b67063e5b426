import numpy as np
from releases import RELEASE
from sklearn.neural_network import MLPClassifier
from traits import ITERATIVE_TOLERANCE, Traits


def _with_classes(model, X, y):
    return (X, y, None, np.unique(y)) if RELEASE >= (1, 7) else (X, y, np.unique(y))


def _traits(**more):
    return Traits(
        parameters={"hidden_layer_sizes": 6, "max_iter": 2, "learning_rate_init": 0.05},
        fixed=("batch_size",),  # each step takes the emulator a millisecond
        tolerance=ITERATIVE_TOLERANCE,
        ignore_in_float32=("_optimizer",),  # scikit-learn's moments take the targets' precision
        learned=lambda model: model.coefs_[0],
        **more,
    )


TRAITS = {
    "MLPClassifier": _traits(arguments={"partial_fit": _with_classes}),
    "MLPRegressor": _traits(),
}


def use_kernels():
    X = np.random.default_rng(0).normal(size=(23, 9))
    MLPClassifier((35, 3), batch_size=10, max_iter=1).fit(X, np.arange(23) % 3)
