"""Seeded data for every supported estimator, so that a new one is tested by being registered."""

import numpy as np
import sklearn
from families import traits_of
from packaging.version import parse as parse_version
from sklearn.base import is_classifier
from sklearn.utils import all_estimators

from pytest_gpuaccel.engine.registry import supported_estimators

CLASSES = {name: cls for name, cls in all_estimators() if name in supported_estimators()}
ON_MATRICES = [name for name in CLASSES if traits_of(name).takes_matrix]
_NEEDS_TARGET = ("fit", "partial_fit", "fit_predict", "fit_transform", "score")


def make(name):
    model = CLASSES[name]()
    wanted = {"random_state": 0, "n_clusters": 3, "n_components": 3, "radius": 2.5}
    wanted |= {"n_estimators": 3, "max_depth": 3}  # the emulator is slow
    wanted = {k: v for k, v in wanted.items() if k in model.get_params()}
    return model.set_params(**wanted | traits_of(name).parameters)


def data_for(model, rows=90, columns=5, dtype=np.float64, seed=0):
    """Three loose groups, with columns of different spread so that PCA's directions are clear."""
    rng = np.random.default_rng(seed)
    groups = np.arange(rows) % 3
    X = rng.normal(size=(3, columns))[groups] + rng.normal(size=(rows, columns)) * np.linspace(
        0.5, 1.5, columns
    )
    y = groups if is_classifier(model) else X @ rng.normal(size=columns) + rng.normal(size=rows)
    # Sums of whole numbers are exact, so trees break their ties as scikit-learn's do.
    return traits_of(model).prepare(X).astype(dtype), y.round() if hasattr(
        model, "criterion"
    ) else y


def methods_of(model):
    """Fits first, so that calling them in order works."""
    supported = supported_estimators()[type(model).__name__].methods
    methods = [name for name in supported if hasattr(model, name)]
    return sorted(methods, key=lambda name: (name != "fit", "fit" not in name, name))


def fitted(model, X, y):
    return model.fit(*arguments(model, "fit", X, y))


def arguments(model, method, X, y):
    if own := traits_of(model).arguments.get(method):
        return own(model, X, y)
    if method == "inverse_transform":
        return (
            np.asarray(X)[
                :, : getattr(model, "n_components_", getattr(model, "n_components", None))
            ],
        )
    if method.startswith("radius_neighbors"):  # sorted, since the order is otherwise open
        return X, None, "distance" if method.endswith("graph") else True, True
    return (X, y) if method in _NEEDS_TARGET else (X,)


def validated_methods(model):
    """NMF's `inverse_transform` multiplies whatever it is given, as PCA's does in old releases."""
    name, is_old = type(model).__name__, parse_version(sklearn.__version__).minor < 8
    unchecked = name == "NMF" or (is_old and name in ("PCA", "IncrementalPCA"))
    return [m for m in methods_of(model) if not (unchecked and m == "inverse_transform")]
