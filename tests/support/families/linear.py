from traits import ITERATIVE_TOLERANCE, Traits

TRAITS = {"LogisticRegression": Traits(tolerance=ITERATIVE_TOLERANCE)}
