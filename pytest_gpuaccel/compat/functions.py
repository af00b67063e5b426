"""Says how each of scikit-learn's public functions counts, in every supported release.

A function stands once, under the shortest public module that has it. A test holds the table
complete, so a new release's functions must be classed before it is supported.
"""

from __future__ import annotations

from typing import Literal

# fit, computation: a call of its own, and the first kind is a fit.
# driver: a container, whose calls are those that it makes on the estimator it is given.
# estimator: it only builds and fits an estimator, whose calls are the ones that count.
# none: it scores predictions, splits, loads, exports or validates, or is a helper for arrays.
Kind = Literal["fit", "computation", "driver", "estimator", "none"]

# Stands for the other functions of a module that is not about fitting or feature matrices.
THE_REST = "*"

_TABLE: dict[str, dict[Kind, str]] = {
    "base": {"none": "clone is_classifier is_clusterer is_outlier_detector is_regressor"},
    "calibration": {"none": "calibration_curve"},
    "callback": {"none": "with_callbacks"},
    "cluster": {
        "fit": "compute_optics_graph kmeans_plusplus linkage_tree ward_tree",
        "computation": "cluster_optics_dbscan cluster_optics_xi estimate_bandwidth get_bin_seeds",
        "estimator": "affinity_propagation dbscan k_means mean_shift spectral_clustering",
    },
    "compose": {"none": "make_column_transformer"},
    "covariance": {
        "fit": "empirical_covariance fast_mcd ledoit_wolf_shrinkage",
        "computation": "log_likelihood shrunk_covariance",
        "estimator": "graphical_lasso ledoit_wolf oas",
    },
    "datasets": {"none": THE_REST},
    "decomposition": {
        "fit": "fastica non_negative_factorization",
        "computation": "sparse_encode",
        "estimator": "dict_learning dict_learning_online",
    },
    "feature_extraction": {"computation": "img_to_graph", "none": "grid_to_graph"},
    "feature_extraction.image": {"computation": "extract_patches_2d reconstruct_from_patches_2d"},
    "feature_extraction.text": {"none": "strip_accents_ascii strip_accents_unicode strip_tags"},
    "feature_selection": {
        "computation": """chi2 f_classif f_oneway f_regression mutual_info_classif
            mutual_info_regression r_regression""",
    },
    "inspection": {"driver": "partial_dependence permutation_importance"},
    "isotonic": {"fit": "isotonic_regression", "none": "check_increasing"},
    "linear_model": {
        "fit": """enet_path lars_path lars_path_gram lasso_path orthogonal_mp orthogonal_mp_gram
            ridge_regression""",
    },
    "manifold": {
        "fit": "locally_linear_embedding smacof spectral_embedding",
        "computation": "trustworthiness",
    },
    "metrics": {
        "computation": """calinski_harabasz_score davies_bouldin_score euclidean_distances
            nan_euclidean_distances pairwise_distances pairwise_distances_argmin
            pairwise_distances_argmin_min pairwise_distances_chunked pairwise_kernels
            silhouette_samples silhouette_score""",
        "none": """accuracy_score adjusted_mutual_info_score adjusted_rand_score auc
            average_precision_score balanced_accuracy_score brier_score_loss check_scoring
            class_likelihood_ratios classification_report cohen_kappa_score completeness_score
            confusion_matrix confusion_matrix_at_thresholds consensus_score coverage_error
            d2_absolute_error_score d2_brier_score d2_log_loss_score d2_pinball_score
            d2_tweedie_score dcg_score det_curve explained_variance_score f1_score fbeta_score
            fowlkes_mallows_score get_scorer get_scorer_names hamming_loss hinge_loss
            homogeneity_completeness_v_measure homogeneity_score jaccard_score
            label_ranking_average_precision_score label_ranking_loss log_loss make_scorer
            matthews_corrcoef max_error mean_absolute_error mean_absolute_percentage_error
            mean_gamma_deviance mean_pinball_loss mean_poisson_deviance mean_squared_error
            mean_squared_log_error mean_tweedie_deviance median_absolute_error metric_at_thresholds
            multilabel_confusion_matrix mutual_info_score ndcg_score normalized_mutual_info_score
            pair_confusion_matrix precision_recall_curve precision_recall_fscore_support
            precision_score r2_score rand_score recall_score roc_auc_score roc_curve
            root_mean_squared_error root_mean_squared_log_error top_k_accuracy_score
            v_measure_score zero_one_loss""",
    },
    "metrics.cluster": {"none": "contingency_matrix entropy expected_mutual_information"},
    "metrics.pairwise": {
        "computation": """additive_chi2_kernel chi2_kernel cosine_distances cosine_similarity
            haversine_distances laplacian_kernel linear_kernel manhattan_distances
            paired_cosine_distances paired_distances paired_euclidean_distances
            paired_manhattan_distances polynomial_kernel rbf_kernel sigmoid_kernel""",
        "none": "check_paired_arrays check_pairwise_arrays distance_metrics kernel_metrics",
    },
    "model_selection": {
        "driver": """cross_val_predict cross_val_score cross_validate learning_curve
            permutation_test_score validation_curve""",
        "none": "check_cv train_test_split",
    },
    "neighbors": {
        "computation": "sort_graph_by_row_values",
        "estimator": "kneighbors_graph radius_neighbors_graph",
    },
    "pipeline": {"none": "make_pipeline make_union"},
    "preprocessing": {
        "computation": "add_dummy_feature binarize normalize scale",
        "estimator": "maxabs_scale minmax_scale power_transform quantile_transform robust_scale",
        "none": "label_binarize",
    },
    "random_projection": {"none": "johnson_lindenstrauss_min_dim"},
    "svm": {"computation": "l1_min_c"},
    "tree": {"none": "export_graphviz export_text plot_tree"},
    "utils": {"none": THE_REST},
    "utils.extmath": {
        "fit": "randomized_svd",
        "computation": "randomized_range_finder",
        "none": """cartesian density fast_logdet make_nonnegative row_norms safe_sparse_dot softmax
            squared_norm stable_cumsum svd_flip weighted_mode""",
    },
    **{
        f"utils.{module}": {"none": THE_REST}
        for module in (
            *("arrayfuncs", "discovery", "estimator_checks", "fixes", "graph", "metaestimators"),
            *("multiclass", "murmurhash", "parallel", "random", "sparsefuncs", "sparsefuncs_fast"),
            "validation",
        )
    },
}

# By module, then by name. An older release lacks some.
FUNCTIONS: dict[str, dict[str, Kind]] = {
    f"sklearn.{module}": {name: kind for kind, names in row.items() for name in names.split()}
    for module, row in _TABLE.items()
}
COUNTED: tuple[Kind, ...] = ("fit", "computation", "driver")

SEARCH_TREE_MODULE = "sklearn.neighbors"
SEARCH_TREES = ("BallTree", "KDTree")
# Each method, and the name under which it counts.
SEARCH_TREE_METHODS = {
    "__init__": "fit",
    **{name: name for name in ("kernel_density", "query", "query_radius", "two_point_correlation")},
}


def kind_of(module: str, name: str) -> Kind | None:
    """Return how a function counts, or None for one that is not scikit-learn's."""
    return FUNCTIONS.get(module, {}).get(name)
