"""Calls that count: `ActiveCall` times and records one, and each subclass runs one kind."""
