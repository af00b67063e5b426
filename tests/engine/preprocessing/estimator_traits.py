import numpy as np
from releases import RELEASE
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.preprocessing import (
    KBinsDiscretizer,
    Normalizer,
    OneHotEncoder,
    PolynomialFeatures,
    PowerTransformer,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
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


def _scores(model, X, y):
    n_classes = len(getattr(model, "classes_", "abc"))
    return (np.eye(n_classes)[_rows(X)[:, 0] % n_classes][:, int(n_classes == 2) :],)


def _bins(model, X, y):
    sizes = getattr(model, "n_bins_", np.full(np.shape(X)[1], 2))
    bins = _rows(X) % sizes
    if model.encode == "ordinal":
        return (bins.astype(float),)
    return (np.hstack([np.eye(size)[own] for size, own in zip(sizes, bins.T, strict=True)]),)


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

# From 1.9 the seed belongs to the splitter.
_SEEDED_FOLDS = {"cv": KFold(3, shuffle=True, random_state=0), "random_state": "deprecated"}
_ANY_CV = {"test_a_bad_parameter_gets_sklearns_exception": "from 1.9, any array is a valid cv"}
_AVERAGED = {"quantile_method": "averaged_inverted_cdf"} if RELEASE >= (1, 7) else {}

TRAITS = {
    "Binarizer": Traits(
        accepts=("unfitted",), min_material_faults=0, exempt=_LEARNS_NOTHING | _NO_ARRAY
    ),
    "KBinsDiscretizer": Traits(
        {"encode": "ordinal"},
        fixed=("strategy",),  # k-means falls back for the one-hot columns that are drawn
        arguments={"inverse_transform": _bins},
        learned=lambda model: model.bin_edges_[0],
        takes_sparse=False,
        exempt={"boolean": "NumPy cannot interpolate between booleans"},
    ),
    "LabelBinarizer": Traits(
        prepare=_ENCODER["prepare"],
        arguments={
            **dict.fromkeys(("fit", "fit_transform", "transform"), _first_column),
            "inverse_transform": _scores,
        },
        takes_sparse=False,
        takes_matrix=False,
        min_material_faults=1,
        exempt=_NO_ARRAY | dict.fromkeys(("nullable", "object"), "it takes no floats as objects"),
    ),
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
    "PowerTransformer": Traits(
        fixed=("method",),
        judged=True,
        max_rows=10_000,
        learned=lambda model: model.lambdas_,
        takes_sparse=False,
    ),
    "QuantileTransformer": Traits(
        {"n_quantiles": 8},
        prepare=abs,
        learned=lambda model: model.quantiles_,
    ),
    "RobustScaler": Traits(sparse_parameters={"with_centering": False}),
    "StandardScaler": Traits(sparse_parameters={"with_mean": False}),
    "TargetEncoder": Traits(
        _SEEDED_FOLDS if RELEASE >= (1, 9) else {"cv": 3},
        max_rows=100_000,
        **_ENCODER
        | {
            "learned": lambda model: model.encodings_[0],
            "accepts": ("nan", "text"),
            "exempt": _NATIVE | _ANY_CV,
        },
    ),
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
    KBinsDiscretizer(2, subsample=None, **_AVERAGED).fit_transform(X, sample_weight=abs(X[:, 0]))
    QuantileTransformer(n_quantiles=9, output_distribution="normal").fit_transform(X)
    PowerTransformer().fit_transform(X)
    TargetEncoder().fit_transform(X, X[:, 0] / 3)
