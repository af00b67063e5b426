"""Carrying dispatch into threads and processes, and their records back."""
