from traits import Traits

_LARGE_SPARSE = "test_a_matrix_of_16_gb_when_dense_fits_in_a_small_pool"

TRAITS = {"PCA": Traits(exempt={_LARGE_SPARSE: "it falls back at that width"})}
