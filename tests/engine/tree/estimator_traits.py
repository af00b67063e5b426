from traits import Traits

_TREES = Traits(
    learned=lambda model: getattr(model, "estimators_", [model])[0].tree_.threshold,
    most_rows=5000,  # or scikit-learn takes minutes
    exempt={"test_a_fit_takes_at_most_two_and_a_half_times_its_input": "nodes take more"},
)
TRAITS = {
    kind + task: _TREES
    for kind in ("DecisionTree", "ExtraTrees", "RandomForest")
    for task in ("Classifier", "Regressor")
}
