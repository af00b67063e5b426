import numpy as np
from traits import Traits


def _selected(model, X, y):
    width = model.get_support().sum() if hasattr(model, "n_features_in_") else None
    return (np.asarray(X, getattr(X, "dtype", float))[:, :width],)


def _with_classes(model, X, y):
    """Three of them, from a target of any kind."""
    return X, np.argsort(np.argsort(y, kind="stable")) * 3 // len(y)


_OBJECTS = "scikit-learn selects the objects themselves, which is work for the host"
_SELECTOR = {
    "exempt": {
        **dict.fromkeys(("object", "text"), _OBJECTS),
        "test_columns_with_the_same_categories_of_numbers_count_as_those_numbers": _OBJECTS,
        "test_editing_a_fitted_attribute_changes_the_next_result": "doubling keeps the order",
    },
    "dense_methods": ("inverse_transform",),
    "min_material_faults": 1,
}
_SUPERVISED = {"fit": _with_classes, "fit_transform": _with_classes, "inverse_transform": _selected}

# Judged, since scikit-learn sums the scores of small whole numbers in float32.
TRAITS = {
    "SelectKBest": Traits({"k": 3}, arguments=_SUPERVISED, judged=True, **_SELECTOR),
    "SelectPercentile": Traits({"percentile": 60}, arguments=_SUPERVISED, judged=True, **_SELECTOR),
    "VarianceThreshold": Traits(arguments={"inverse_transform": _selected}, **_SELECTOR),
}
