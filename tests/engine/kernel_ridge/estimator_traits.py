import numpy as np
from sklearn.kernel_ridge import KernelRidge
from traits import Traits

TRAITS = {
    "KernelRidge": Traits({"kernel": "rbf"}, learned=lambda model: model.dual_coef_, max_rows=1000)
}


def use_kernels():
    X = np.random.default_rng(0).normal(size=(301, 3))
    KernelRidge(kernel="rbf").fit(X, X[:, :2])
