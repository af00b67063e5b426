from traits import Traits

_TOO_LARGE = (
    "test_a_fit_takes_at_most_two_and_a_half_times_its_input",
    "test_a_matrix_of_16_gb_when_dense_fits_in_a_small_pool",
)

TRAITS = {
    "KernelRidge": Traits(
        {"kernel": "rbf"},
        learned=lambda model: model.dual_coef_,
        max_rows=1000,
        exempt=dict.fromkeys(_TOO_LARGE, "it holds the kernel matrix"),
    )
}
