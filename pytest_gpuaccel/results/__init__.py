"""Records, shares and gates: plain data, with no NumPy and no scikit-learn."""
