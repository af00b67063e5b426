"""What `ColumnTransformer` and `FeatureUnion` compute themselves."""

from pytest_gpuaccel.engine.compose.stacking import stack_columns

__all__ = ["stack_columns"]
