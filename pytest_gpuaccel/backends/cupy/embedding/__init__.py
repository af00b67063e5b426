"""The two halves of t-SNE: which points should lie together, and moving them there."""
