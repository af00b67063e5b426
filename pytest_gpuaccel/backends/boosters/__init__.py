"""XGBoost and LightGBM, which choose their own device whatever the backend."""
