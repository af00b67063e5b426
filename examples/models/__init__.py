"""A small team's models, in plain scikit-learn: nothing here knows about GPUs."""
