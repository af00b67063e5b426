import numpy as np
from sklearn.kernel_ridge import KernelRidge
from traits import Traits

TRAITS = {
    "KernelRidge": Traits(
        {"kernel": "rbf"},
        learned=lambda model: model.dual_coef_,
        max_rows=1000,
        exempt={
            "test_a_fit_takes_at_most_two_and_a_half_times_its_input": "it holds the kernel matrix"
        },
    )
}


def use_kernels():
    X = np.random.default_rng(0).normal(size=(301, 3))
    KernelRidge(kernel="rbf").fit(X, X[:, :2])
