"""Exact searches for near rows, in bounded memory."""
