import numpy as np
from traits import Traits


def _with_classes(model, X, y):
    return X, y, np.unique(y)


TRAITS = {
    "GaussianNB": Traits(
        arguments={"partial_fit": _with_classes},
        learned=lambda model: model.theta_,
        takes_sparse=False,
    ),
    "MultinomialNB": Traits(
        prepare=abs,
        arguments={"partial_fit": _with_classes},
        learned=lambda model: model.feature_log_prob_,
    ),
}
