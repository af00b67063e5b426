"""Support vector machines: with a kernel by their dual problem, and linear by their primal."""
