"""Extends dispatch to threads and other processes, and brings their records back."""
