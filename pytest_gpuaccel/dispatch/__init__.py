"""Wrapping methods, deciding which calls count, and sending each to its backend."""
