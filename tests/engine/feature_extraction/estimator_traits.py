from traits import Traits

TRAITS = {
    "TfidfTransformer": Traits(
        prepare=lambda X: X.clip(0),
        learned=lambda model: model.idf_[:1],
        exempt={"big-endian": "scikit-learn refuses it"},
    ),
}
