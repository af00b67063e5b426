from traits import Traits

TRAITS = {
    "Nystroem": Traits(
        learned=lambda model: model.normalization_,
        exempt={"boolean": "equal rows in its basis leave the sign of a direction to rounding"},
    )
}
