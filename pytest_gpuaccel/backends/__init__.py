"""Backends: whose dispatch is measured, and the hooks through which each one registers."""
