"""What guards against releases of scikit-learn that differ from those we know."""
