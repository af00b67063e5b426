import numpy as np
from sklearn.neighbors import KernelDensity
from traits import Traits

_MEMORY = "test_a_fit_takes_at_most_two_and_a_half_times_its_input"
_TIES = "its scores depend on the choice among tied points, as test_local_outlier_factor.py checks"

TRAITS = {
    "KernelDensity": Traits(
        arguments={"sample": lambda model, X, y: (len(y), 0)},
        learned=lambda model: np.asarray(model.tree_.data.base),
        takes_sparse=False,
        max_rows=4000,
        exempt={_MEMORY: "its tree is built in float64"},
    ),
    "LocalOutlierFactor": Traits(
        {"novelty": True, "n_neighbors": 5, "contamination": 0.4},
        learned=lambda model: model._lrd,
        max_rows=20_000,
        exempt={
            **dict.fromkeys(("boolean", "integer"), _TIES),
            _MEMORY: "the search's mask is larger",
            "test_fitting_with_an_output_uploads_the_rows_once": "`novelty` has no `fit_predict`",
        },
    ),
}


def use_kernels():
    X = np.random.default_rng(0).normal(size=(141, 3))
    for kernel in ("gaussian", "tophat"):
        model = KernelDensity(kernel=kernel).fit(X)
        model.score_samples(model.sample(37, random_state=0))
