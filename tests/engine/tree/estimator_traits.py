from traits import Traits

_TREE = Traits(
    learned=lambda model: model.tree_.threshold,
    most_rows=5000,  # or scikit-learn takes minutes
    exempt={"test_a_fit_takes_at_most_two_and_a_half_times_its_input": "nodes take more"},
)
TRAITS = {"DecisionTreeClassifier": _TREE, "DecisionTreeRegressor": _TREE}
