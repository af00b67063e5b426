"""Wraps the functions that count, and the classes that no scan finds, without importing them.

A function is changed in place, so that it counts whoever holds it and however early they took it,
and so that pickles and mocks still find the same object.
"""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakSet

from pytest_gpuaccel.backends.built_in import BuiltInExtension
from pytest_gpuaccel.backends.contract import Extension
from pytest_gpuaccel.child_start import ImportWatcher
from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.functions import (
    COUNTED,
    FUNCTIONS,
    SEARCH_TREE_MODULE,
    SEARCH_TREES,
    kind_of,
)
from pytest_gpuaccel.dispatch import wrapping
from pytest_gpuaccel.dispatch.wrapper_importlib_bootstrap import keep_signature, wrap_function
from pytest_gpuaccel.method_call import WRAPPER_FILE

# New code for a function must close over as many variables as the old. It never reaches them.
_RELAY = """
def enclose({cells}):
    def relay(*args, _gpuaccel_wrapper, **kwargs):
        __tracebackhide__ = True
        return _gpuaccel_wrapper(*args, **kwargs)
        [{cells}]
    return relay
"""
_awaited: set[str] = set()
_wrapped: WeakSet[Any] = WeakSet()


def wrap_sklearn_functions() -> None:
    """Wrap scikit-learn's functions that count, each once its module is imported."""
    for module, kinds in FUNCTIONS.items():
        if any(kind in COUNTED for kind in kinds.values()):
            once_imported(module, functools.partial(_wrap_in_sklearn, module), key=f"{module}.*")


def wrap_extension(extension: Extension) -> None:
    """Wrap an extension's functions and classes, each once its module is imported."""
    for paths, wrap in (extension.functions, _wrap_function), (extension.classes, _wrap_class):
        for path in paths:
            module, _, name = path.rpartition(".")
            once_imported(module, functools.partial(wrap, module, name, extension), key=path)


def once_imported(name: str, action: Callable[[], None], key: str) -> None:
    """Call `action` now if the module is loaded, and otherwise as soon as it is."""
    module = sys.modules.get(name)
    if module is not None and not _is_loading(module):
        action()
    elif key not in _awaited:
        _awaited.add(key)
        if module is None:
            sys.meta_path.insert(0, ImportWatcher(name, action))
        else:  # in a child Python, its own import of scikit-learn has brought us here
            _at_first_use(module, action)


def _is_loading(module: ModuleType) -> bool:
    return (
        getattr(object.__getattribute__(module, "__dict__").get("__spec__"), "_initializing", False)
        is True
    )


def _at_first_use(module: ModuleType, action: Callable[[], None]) -> None:
    usual: Any = type(module)

    class Awaited(usual):
        def __getattribute__(self, name: str) -> Any:
            if not _is_loading(module):
                object.__setattr__(module, "__class__", usual)
                action()
            return usual.__getattribute__(module, name)

    object.__setattr__(module, "__class__", Awaited)


def _wrap_in_sklearn(module: str) -> None:
    for name, kind in FUNCTIONS[module].items():
        function = getattr(sys.modules[module], name, None) if kind in COUNTED else None
        if type(function) is not FunctionType or function in _wrapped:
            continue
        if function.__code__.co_filename.startswith(sklearn_private.SOURCE_FOLDER):  # and no mock
            if not _wrap_under_decorator(function, module, name):
                _relay(function, module, name, keeps_file=True)
            _wrapped.add(function)
    for name in SEARCH_TREES if module == SEARCH_TREE_MODULE else ():
        if isinstance(tree := getattr(sys.modules[module], name), type):
            wrapping.count_search_tree(tree)


def _wrap_function(module: str, name: str, extension: Extension) -> None:
    if kind_of(module, name) in COUNTED:
        return
    function = _found(module, name, extension)
    if type(function) is FunctionType and function not in _wrapped:
        _relay(function, module, name, keeps_file=False)
        _wrapped.add(function)


def _wrap_class(module: str, name: str, extension: Extension) -> None:
    if isinstance(cls := _found(module, name, extension), type):
        wrapping.count_as_estimator(cls, extension.methods)
        if isinstance(extension, BuiltInExtension):
            extension.imported(cls)


def _found(module: str, name: str, extension: Extension) -> object:
    if (found := getattr(sys.modules[module], name, None)) is None:
        warnings.warn(
            f"the extension {extension.name!r} counts {module}.{name}, which is not there",
            stacklevel=1,
        )
    return found


def _wrap_under_decorator(function: FunctionType, module: str, name: str) -> bool:
    """Replace what its decorator calls, which leaves nothing changed for `inspect` to see."""
    for cell in function.__closure__ or ():
        if cell.cell_contents is getattr(function, "__wrapped__", function):
            cell.cell_contents = wrap_function(cell.cell_contents, module, name)
            return True
    return False


def _relay(function: FunctionType, module: str, name: str, *, keeps_file: bool) -> None:
    """Give it code that calls a wrapped copy of itself.

    `keeps_file` is for `inspect.getfile`, and makes the relay a level that warnings do not skip.
    """
    code, cells = function.__code__, function.__closure__ or ()
    original = FunctionType(code, function.__globals__, None, function.__defaults__, cells)
    original.__kwdefaults__, original.__annotations__ = (
        function.__kwdefaults__,
        function.__annotations__,
    )
    vars(original).update(vars(function))
    source = _RELAY.format(cells=", ".join(f"_{i}" for i in range(len(cells))))
    names: dict[str, Any] = {}
    exec(compile(source, f"<frozen relay>/{WRAPPER_FILE}", "exec"), names)
    relay = names["enclose"](*cells).__code__
    if keeps_file:
        relay = relay.replace(co_filename=code.co_filename, co_firstlineno=code.co_firstlineno)
    function.__code__ = relay
    function.__kwdefaults__ = {"_gpuaccel_wrapper": wrap_function(original, module, name)}
    function.__defaults__, vars(function)["__wrapped__"] = None, original
    keep_signature(function, original)
