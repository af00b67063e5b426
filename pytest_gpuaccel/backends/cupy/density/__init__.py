"""Clusters of points that lie close together, found in bounded memory."""
