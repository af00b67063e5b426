"""Reductions, sorting, sparse products, statistics and linear algebra that families share."""
