from traits import Traits

TRAITS = {"LinearDiscriminantAnalysis": Traits({"n_components": None}, takes_sparse=False)}
