from traits import Traits

_LARGE_SPARSE = "test_a_matrix_of_16_gb_when_dense_fits_in_a_small_pool"

TRAITS = {
    "PCA": Traits(exempt={_LARGE_SPARSE: "it falls back at that width"}),
    # With `copy=False`, `fit_transform` falls back.
    "IncrementalPCA": Traits(
        fixed=("copy",),
        dense_methods=("inverse_transform", "partial_fit"),
        max_rows=20_000,
        exempt={_LARGE_SPARSE: "its batches are made dense, as in scikit-learn"},
    ),
}
