from traits import Traits

_SHARED = {"learned": lambda model: model.precision_, "takes_sparse": False}
_WIDE = "test_8_rows_of_50_columns_give_sklearns_results"

TRAITS = {
    "EmpiricalCovariance": Traits(
        **_SHARED, exempt={_WIDE: "the score of a singular covariance is nothing but rounding"}
    ),
    "LedoitWolf": Traits(**_SHARED),
}
