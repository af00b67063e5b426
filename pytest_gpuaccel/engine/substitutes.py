"""For what has no GPU implementation, the supported estimator that does the same job."""

from __future__ import annotations

_SAME_JOB = {
    "HistGradientBoostingClassifier": "AdaBoostClassifier",
    "HistGradientBoostingRegressor": "AdaBoostRegressor",
    "RandomForestClassifier": "BaggingClassifier",
    "RandomForestRegressor": "BaggingRegressor",
    "DecisionTreeClassifier": "ExtraTreeClassifier",
    "DecisionTreeRegressor": "ExtraTreeRegressor",
    "KMeans": "Birch BisectingKMeans",
    "HDBSCAN": "OPTICS",
    "GaussianMixture": "BayesianGaussianMixture",
    "NMF": "MiniBatchNMF",
    "LedoitWolf": "OAS ShrunkCovariance",
    "SVC": "NuSVC",
    "SVR": "NuSVR",
    "Ridge": "BayesianRidge",
    "Lasso": "Lars LassoLars",
    "LassoCV": "LarsCV LassoLarsCV LassoLarsIC",
    "RidgeClassifier in a GridSearchCV": "RidgeClassifierCV",
    "KNeighborsClassifier": "RadiusNeighborsClassifier",
    "KNeighborsRegressor": "RadiusNeighborsRegressor",
    "NearestNeighbors": "BallTree KDTree KNeighborsTransformer RadiusNeighborsTransformer",
    "SimpleImputer": "IterativeImputer",
}
SUBSTITUTES = {name: instead for instead, names in _SAME_JOB.items() for name in names.split()}

ESTIMATOR_FOR_FUNCTION = {
    "empirical_covariance": "EmpiricalCovariance",
    "enet_path": "ElasticNet for each alpha",
    "lasso_path": "Lasso for each alpha",
    "ledoit_wolf_shrinkage": "LedoitWolf",
    "non_negative_factorization": "NMF",
    "normalize": "Normalizer",
    "pairwise_distances_argmin": "NearestNeighbors",
    "pairwise_distances_argmin_min": "NearestNeighbors",
    "randomized_svd": "TruncatedSVD",
    "ridge_regression": "Ridge",
    "scale": "StandardScaler",
}
