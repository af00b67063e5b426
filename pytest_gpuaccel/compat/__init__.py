"""The supported releases of scikit-learn and cuML, and our use of their private names."""
