"""XGBoost, LightGBM and CatBoost, which choose their own device whatever the backend."""
