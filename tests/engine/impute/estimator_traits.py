import numpy as np
from traits import Traits


def _imputed(model, X, y):
    marked = getattr(getattr(model, "indicator_", None), "features_", ())
    X = np.nan_to_num(np.asarray(X, float))
    return (np.hstack([X, np.arange(len(X))[:, None] % 3 == np.arange(len(marked))]),)


TRAITS = {
    "SimpleImputer": Traits(
        {"missing_values": -1, "add_indicator": True},
        prepare=lambda X: np.where(abs(X + 1) < 0.3, -1, X),
        arguments={"inverse_transform": _imputed},
        learned=lambda model: model.statistics_,
    ),
}
