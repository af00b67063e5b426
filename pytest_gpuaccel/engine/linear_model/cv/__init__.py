"""The linear models that choose their penalties by cross-validation along a path.

    elastic_net   LassoCV and ElasticNetCV, on `enet_paths`
    logistic      LogisticRegressionCV, on `logistic_paths` and `scoring`

The data is uploaded once, and each of the `folds` is a weight for every row.
"""

from pytest_gpuaccel.engine.linear_model.cv import elastic_net, logistic

SPECS = (*elastic_net.SPECS, *logistic.SPECS)
