import numpy as np
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    Normalizer,
    OneHotEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)
from traits import Traits


def _rows(X):
    return np.arange(np.shape(X)[0])[:, None]


def _codes(model, X, y):
    sizes = [len(each) for each in getattr(model, "categories_", "ab")]
    return ((_rows(X) % 2 % sizes).astype(float),)


def _one_hot(model, X, y):
    sizes = np.array(getattr(model, "_n_features_outs", [2, 2]))
    hot = [_rows(X) % size == np.arange(size) for size in np.maximum(sizes, 1)]
    hot = [each[:, :size] for each, size in zip(hot, sizes, strict=True)]
    return (np.hstack(hot).astype(float),)


def _first_column(model, X, y):
    column = (X.toarray() if sparse.issparse(X) else np.asarray(X))[:, 0]
    return (column,)


_NATIVE = {"big-endian": "scikit-learn keeps that byte order in what it learns"}
_ENCODER = {
    "exempt": _NATIVE,
    "prepare": lambda X: X.round().clip(-9, 9) + 0,  # which of 0 and -0 names a column is open
    "learned": lambda model: model.categories_[0],
    "takes_sparse": False,
    "accepts": ("nan",),
}
_LEARNS_NOTHING = {"test_a_fit_to_other_data_is_caught": "it learns only the number of columns"}
_NO_ARRAY = {"test_editing_a_fitted_attribute_changes_the_next_result": "it learns no array"}

TRAITS = {
    "LabelEncoder": Traits(
        prepare=_ENCODER["prepare"],
        arguments={
            **dict.fromkeys(("fit", "fit_transform", "transform"), _first_column),
            "inverse_transform": lambda model, X, y: (np.minimum(_rows(X)[:, 0], 1),),
        },
        takes_sparse=False,
        takes_matrix=False,
        exempt=_NO_ARRAY | _NATIVE,
    ),
    "MinMaxScaler": Traits(takes_sparse=False),
    "Normalizer": Traits(
        accepts=("unfitted",), min_material_faults=0, exempt=_LEARNS_NOTHING | _NO_ARRAY
    ),
    "OneHotEncoder": Traits(
        {"sparse_output": False, "handle_unknown": "ignore"},
        arguments={"inverse_transform": _one_hot},
        **_ENCODER,
    ),
    "OrdinalEncoder": Traits(
        {"handle_unknown": "use_encoded_value", "unknown_value": -1},
        arguments={"inverse_transform": _codes},
        **_ENCODER,
    ),
    "PolynomialFeatures": Traits(
        fixed=("degree",), min_material_faults=0, exempt=_LEARNS_NOTHING | _NO_ARRAY
    ),
    "RobustScaler": Traits(sparse_parameters={"with_centering": False}),
    "StandardScaler": Traits(sparse_parameters={"with_mean": False}),
}


def use_kernels():
    X = np.random.default_rng(0).normal(size=(333, 5)).round()
    for given in (X, sparse.csr_array(X)):
        RobustScaler(with_centering=False).fit(given)
        SimpleImputer(strategy="most_frequent").fit(given)
        Normalizer().fit_transform(given)
        PolynomialFeatures(3).fit_transform(given)
    StandardScaler().fit_transform(X)
    encoder = OneHotEncoder()
    encoder.inverse_transform(encoder.fit_transform(X))
