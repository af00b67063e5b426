from traits import Traits

TRAITS = {"MinMaxScaler": Traits(takes_sparse=False)}
