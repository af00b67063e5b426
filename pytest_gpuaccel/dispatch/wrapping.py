"""Finds every estimator class, and wraps its compute methods in place.

Wrappers are never removed: unwrapping during a `mock.patch` would lose or leak them.
"""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from sklearn import base

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.functions import SEARCH_TREE_METHODS
from pytest_gpuaccel.dispatch.bound_methods import rebind
from pytest_gpuaccel.dispatch.wrapper_importlib_bootstrap import (
    is_wrapper,
    subclass_hook,
    wrap_descriptor,
    wrap_method,
)

ESTIMATOR_ROOTS = (
    base.BaseEstimator,
    base.ClassifierMixin,
    base.ClusterMixin,
    base.OutlierMixin,
    base.RegressorMixin,
    base.TransformerMixin,
)

_METHOD_PREFIXES = ("fit_", "predict_", "staged_", "kneighbors", "radius_neighbors")
_METHODS = frozenset(
    {"fit", "partial_fit"}
    | {"predict", "decision_function", "decision_path", "apply"}
    | {"transform", "inverse_transform", "sample", "sample_y", "gibbs"}
    | {"score", "score_samples", "aic", "bic", "mahalanobis", "perplexity"}
    | {"cost_complexity_pruning_path"}
)

Replacements = dict[Callable[..., Any], Callable[..., Any]]

_lock = threading.RLock()
_wrapped_in_sklearn: set[tuple[type, str]] = set()
# For `wrap_recent`: classes that may still be changing, how many names each class outside
# scikit-learn had when last scanned, and how many modules were loaded at the last full scan.
_just_made: WeakSet[type] = WeakSet()
_sizes: WeakKeyDictionary[type, int] = WeakKeyDictionary()
_module_count = 0
# Classes that count with their subclasses although they descend from no root, each with the names
# of its own that count beyond the usual.
_other_roots: dict[type, frozenset[str]] = {}
other_roots: tuple[type, ...] = ()
search_trees: tuple[type, ...] = ()


@cache
def is_compute_method(name: str) -> bool:
    """Return whether methods of this name count as calls."""
    return name in _METHODS or (name.startswith(_METHOD_PREFIXES) and not name.endswith("_"))


def wrap_all() -> None:
    """Wrap what is not wrapped yet, such as a method assigned after its class was made."""
    global _module_count
    with _lock:
        _module_count = len(sys.modules)
        _just_made.clear()
        first_time = not is_wrapper(vars(base.BaseEstimator).get("__init_subclass__"))
        replaced: Replacements = {}
        for owner in {
            owner
            for cls in _subclasses([*ESTIMATOR_ROOTS, *other_roots])
            for owner in cls.__mro__[:-1]
        }:
            replaced |= _wrap_own_methods(owner)
    if first_time:
        rebind(replaced)


def wrap_recent() -> None:
    """Do as `wrap_all` does, but only where something has changed, so for every test."""
    if len(sys.modules) != _module_count:
        wrap_all()
        return
    with _lock:
        grown = [owner for owner, size in _sizes.items() if len(vars(owner)) != size]
        for owner in [*grown, *_just_made]:
            _wrap_own_methods(owner)
        _just_made.clear()


def wrap_new_class(cls: type) -> None:
    """Wrap a class now and again later, since a decorator may yet replace a method."""
    with _lock:
        wrap_class(cls)
        _just_made.add(cls)


def wrap_class(cls: type) -> None:
    """Wrap a class and its bases. A mixin's wrappers let through objects that are no estimators."""
    with _lock:
        for owner in cls.__mro__[:-1]:
            _wrap_own_methods(owner)


def count_as_estimator(root: type, methods: Iterable[str]) -> None:
    """Count the calls on a class that is no estimator by descent, and on its subclasses."""
    global other_roots
    with _lock:
        if root in _other_roots:
            return
        _other_roots[root] = frozenset(methods)
        other_roots = tuple(_other_roots)
        for cls in _subclasses([root]):
            wrap_class(cls)


def count_search_tree(tree: type) -> None:
    """Wrap `BallTree` or `KDTree`, whose methods are compiled, in a base that cannot change."""
    global search_trees
    with _lock:
        if tree not in search_trees:
            search_trees += (tree,)
            for attribute, name in SEARCH_TREE_METHODS.items():
                wrapper = wrap_method(getattr(tree, attribute), name)
                # So that it is pickled by a name under which it is found, with or without us.
                wrapper.__module__ = tree.__module__
                wrapper.__qualname__ = f"{tree.__name__}.{attribute}"
                setattr(tree, attribute, wrapper)


def is_wrapped(instance: object, name: str) -> bool:
    """Return whether the instance's method of this name is a wrapper."""
    attribute = inspect.getattr_static(instance, name, None)
    return is_wrapper(sklearn_private.conditional_function(attribute) or attribute)


def _subclasses(roots: Iterable[type]) -> Iterator[type]:
    seen: set[type] = set()
    pending = list(roots)
    while pending:
        cls = pending.pop()
        if cls not in seen:
            seen.add(cls)
            pending += type.__subclasses__(cls)
            yield cls


def _wrap_own_methods(owner: type) -> Replacements:
    namespace = vars(owner)
    replaced: Replacements = {}
    with suppress(TypeError, AttributeError):  # a compiled or frozen class
        names = list(filter(is_compute_method, namespace))
        for root, more in _other_roots.items():
            if more and (root in owner.__mro__ or owner in root.__mro__):
                names += more.intersection(namespace)
        for name in names:
            attribute = namespace[name]
            conditional = sklearn_private.conditional_function(attribute)
            function = conditional or attribute
            if is_wrapper(function):
                continue
            if type(function) is not FunctionType:
                if _may_give_a_method(attribute, name):
                    setattr(owner, name, wrap_descriptor(attribute, name))
                continue
            if _is_patch(owner, name, function) or inspect.iscoroutinefunction(function):
                continue
            wrapper = replaced[function] = wrap_method(function, name)
            wrapped = sklearn_private.with_function(attribute, wrapper) if conditional else wrapper
            setattr(owner, name, wrapped)
            if _is_sklearns(owner):
                _wrapped_in_sklearn.add((owner, name))
        if _needs_subclass_hook(owner):
            owner.__init_subclass__ = subclass_hook(owner)  # type: ignore[method-assign]
    if not _is_sklearns(owner):
        _sizes[owner] = len(namespace)
    return replaced


def _is_sklearns(cls: type) -> bool:
    return str(cls.__module__).startswith("sklearn.")


def _may_give_a_method(attribute: object, name: str) -> bool:
    if isinstance(attribute, property):  # an old way to make a method conditional
        return attribute.fset is None and (name in _METHODS or name.endswith("_proba"))
    return hasattr(type(attribute), "__get__") and not hasattr(type(attribute), "__set__")


def _is_patch(owner: type, name: str, function: FunctionType) -> bool:
    """Return whether it is a mock, or a spy over a wrapped method, which counts by itself."""
    return hasattr(function, "assert_called") or (
        _is_sklearns(owner)
        and not function.__code__.co_filename.startswith(sklearn_private.SOURCE_FOLDER)
        and any((cls, name) in _wrapped_in_sklearn for cls in owner.__mro__)
    )


def _needs_subclass_hook(owner: type) -> bool:
    """Return whether it is a root, or a class whose own hook might never call the roots'."""
    hook = vars(owner).get("__init_subclass__")
    if hook is None:
        return owner in ESTIMATOR_ROOTS or owner in _other_roots
    package = owner.__module__.partition(".")[0]
    return not (is_wrapper(hook) or package == "sklearn" or package in sys.stdlib_module_names)
