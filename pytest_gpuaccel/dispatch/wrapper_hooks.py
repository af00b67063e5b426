"""The functions that wrappers call, which `startup.install_wrappers` registers.

A wrapper looks this module up in `sys.modules`, and only calls the original where the module is
missing or a function is None. Pickles hold these names, so they must not change.
"""

from __future__ import annotations

from collections.abc import Callable

# `router.enter` and `router.enter_function`. Each returns an `ActiveCall`, or None for a call that
# does not count.
enter_method: Callable[..., object] | None = None
enter_function: Callable[..., object] | None = None
# Wraps the methods of a class that has just been defined.
wrap_new_class: Callable[[type], None] | None = None
