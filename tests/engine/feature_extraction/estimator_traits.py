from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from texts import WORDS, documents, rows_as_documents
from traits import Traits

_METHODS = ("fit", "fit_transform", "partial_fit", "transform")
_ON_NUMBERS = (
    "test_input_in_any_form_gives_sklearns_results",
    "test_random_shapes_give_sklearns_results_and_leave_the_input_alone",
    "test_editing_a_fitted_attribute_changes_the_next_result",
    "test_every_fault_in_a_fit_that_changes_its_outputs_is_a_difference",
    "test_results_state_exceptions_and_warnings_are_sklearns",
)
_EXEMPT = dict.fromkeys(_ON_NUMBERS, "test_vectorizers.py does so with documents") | {
    "test_a_fit_takes_at_most_two_and_a_half_times_its_input": "its input is larger than `X`",
    "test_cupy_in_gives_cupy_out_and_numpy_attributes": "no CuPy array holds documents",
    "test_data_large_enough_for_staging_gives_sklearns_results": "its batches are smaller",
    "test_each_gpu_call_runs_kernels_and_each_fallback_none": "documents have no dtype",
}
_LEARNS_NOTHING = (
    "test_a_fit_to_other_data_is_caught",
    "test_eight_threads_get_the_serial_results",
    "test_memory_stays_flat_with_the_collector_off",
    "test_a_failure_at_any_step_is_retried_on_the_cpu_from_unchanged_state",
    "test_too_little_memory_is_a_recorded_fallback_with_the_right_result",
)
_VECTORIZER = {
    "arguments": dict.fromkeys(_METHODS, lambda model, X, y: (rows_as_documents(X),)),
    "takes_matrix": False,
    "takes_sparse": False,
    "max_rows": 5000,
}

TRAITS = {
    "CountVectorizer": Traits(exempt=_EXEMPT, host_methods=("inverse_transform",), **_VECTORIZER),
    "HashingVectorizer": Traits(
        {"n_features": 64},
        exempt=_EXEMPT | dict.fromkeys(_LEARNS_NOTHING, "its fit reads no document"),
        host_methods=("fit", "partial_fit"),
        **_VECTORIZER,
    ),
    "TfidfTransformer": Traits(
        prepare=lambda X: X.clip(0),
        learned=lambda model: model.idf_[:1],
        exempt={"big-endian": "scikit-learn refuses it"},
    ),
    "TfidfVectorizer": Traits(exempt=_EXEMPT, host_methods=("inverse_transform",), **_VECTORIZER),
}


def use_kernels():
    given = documents(0, words=WORDS)
    TfidfVectorizer(ngram_range=(1, 2), stop_words="english").fit(given).transform(given)
    CountVectorizer(analyzer="char", strip_accents="unicode").fit_transform(given)
    HashingVectorizer(analyzer="char_wb", ngram_range=(2, 5)).transform(given)
