import numpy as np
from sklearn.impute import KNNImputer
from traits import Traits


def _imputed(model, X, y):
    marked = getattr(getattr(model, "indicator_", None), "features_", ())
    X = np.nan_to_num(np.asarray(X, float))
    return (np.hstack([X, np.arange(len(X))[:, None] % 3 == np.arange(len(marked))]),)


TRAITS = {
    "KNNImputer": Traits(
        {"missing_values": -1},
        prepare=lambda X: np.where(abs(X + 1) < 0.3, -1, X),
        judged=True,
        takes_sparse=False,
        max_rows=3000,
    ),
    "SimpleImputer": Traits(
        {"missing_values": -1, "add_indicator": True},
        prepare=lambda X: np.where(abs(X + 1) < 0.3, -1, X),
        arguments={"inverse_transform": _imputed},
        learned=lambda model: model.statistics_,
    ),
}


def use_kernels():
    X = np.random.default_rng(0).normal(size=(333, 5))
    KNNImputer(n_neighbors=11).fit_transform(np.where(X > 1.5, np.nan, X))
