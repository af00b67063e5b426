"""Verdicts on calls that have not been made, for `explain()`."""
