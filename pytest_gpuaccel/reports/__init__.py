"""Renders results as text and as files, and reads those files back."""
