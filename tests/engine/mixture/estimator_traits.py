import numpy as np
from sklearn.mixture import GaussianMixture
from traits import Traits

TRAITS = {
    "GaussianMixture": Traits(
        {"reg_covar": 1e-2},
        arguments={"sample": lambda model, X, y: (len(y),)},
        tolerance={"float64": 1e-8, "float32": 5e-3},
        learned=lambda model: model.means_,
        takes_sparse=False,
        max_rows=20_000,
        exempt={
            **dict.fromkeys(
                ("integer", "boolean"), "scikit-learn rounds the densities to that dtype"
            ),
            "list": "scikit-learn's aic needs a shape",
            "test_8_rows_of_50_columns_give_sklearns_results": "equal variances have no one root",
        },
    ),
}


def use_kernels():
    GaussianMixture(random_state=0).fit(np.eye(3)).sample(333)
