import numpy as np
from traits import Traits


def _with_classes(model, X, y):
    return X, y, np.unique(y)


_OF_COUNTS = Traits(
    prepare=abs,
    arguments={"partial_fit": _with_classes},
    learned=lambda model: model.feature_log_prob_,
)

TRAITS = {
    # A threshold among the values, so that they stay informative where a test takes their sizes.
    "BernoulliNB": Traits(
        {"binarize": 0.5}, arguments=_OF_COUNTS.arguments, learned=_OF_COUNTS.learned
    ),
    "ComplementNB": _OF_COUNTS,
    "GaussianNB": Traits(
        arguments={"partial_fit": _with_classes},
        learned=lambda model: model.theta_,
        takes_sparse=False,
    ),
    "MultinomialNB": _OF_COUNTS,
}
