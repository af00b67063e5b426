"""Runs scikit-learn's own method with some of a model's attributes, or its globals, replaced.

Such a method often gets placeholder data, since our replacement does the real work. If it ran
without the replacement, it would train on the placeholder.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import sklearn


class SwapError(Exception):
    """scikit-learn does not use a private method as we expect it to."""


@contextmanager
def replaced(model: object, **attributes: object) -> Iterator[None]:
    """Replace parameters and other values for a block. Private methods go through `swapped`."""
    own = vars(model)
    before = {name: own[name] for name in attributes if name in own}
    own.update(attributes)
    try:
        yield
    finally:
        for name in attributes.keys() - before.keys():
            del own[name]
        own.update(before)


@contextmanager
def swapped(
    model: object,
    required: Mapping[str, Callable[..., Any]],
    optional: Mapping[str, Callable[..., Any]] | None = None,
) -> Iterator[None]:
    """Replace private methods. All must exist, and the block must call each `required` one."""
    methods = {**required, **(optional or {})}
    for name in methods:
        if not callable(getattr(type(model), name, None)):
            raise SwapError(f"{_described(model, name)} does not exist")
    called: set[str] = set()

    def noting(name: str) -> Callable[..., Any]:
        def method(*args: object, **kwargs: object) -> Any:
            called.add(name)
            return required[name](*args, **kwargs)

        return method

    def missed() -> list[str]:
        return [
            f"{_described(model, name)} was never called" for name in required if name not in called
        ]

    try:
        with replaced(model, **methods | {name: noting(name) for name in required}):
            yield
    except Warning:
        raise  # it reaches the user, whose filter made it an error
    except Exception as error:  # scikit-learn's own method may have failed on the placeholder
        for note in missed():
            error.add_note(note)
        raise
    if notes := missed():
        raise SwapError("; ".join(notes))


def with_globals(function: Callable[..., Any], names: Mapping[str, object]) -> Callable[..., Any]:
    """Return an undecorated copy of a function, in which these global names mean other things.

    The function must use them all. Its module is left alone, so other threads see no change.
    """
    plain = inspect.unwrap(function)
    if missing := names.keys() - _names_in(plain.__code__):
        where = f"in scikit-learn {sklearn.__version__}, {plain.__qualname__}"
        raise SwapError(f"{where} does not use {min(missing)}")
    plain.__globals__.setdefault("__warningregistry__", {})  # to share what was shown already
    scope = {**plain.__globals__, **names}
    copy = FunctionType(plain.__code__, scope, None, plain.__defaults__, plain.__closure__)
    copy.__kwdefaults__ = plain.__kwdefaults__
    return copy


def _names_in(code: Any) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if inspect.iscode(each))
    return set(code.co_names).union(*inner)


def _described(model: object, name: str) -> str:
    return f"in scikit-learn {sklearn.__version__}, {type(model).__name__}.{name}"
