"""Decision trees: growing them, and walking rows down them."""

from pytest_gpuaccel.engine.tree import decision_tree

SPECS = decision_tree.SPECS
