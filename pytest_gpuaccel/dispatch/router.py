"""A call's first stop after its wrapper: whether it counts, and which line made it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from pytest_gpuaccel.backends.contract import Placer
from pytest_gpuaccel.dispatch import callers, context, nesting, provenance, wrapping
from pytest_gpuaccel.dispatch.calls import ActiveCall
from pytest_gpuaccel.dispatch.context import Context, Enclosing
from pytest_gpuaccel.dispatch.engine import Engine
from pytest_gpuaccel.dispatch.sites import UNKNOWN_SITE
from pytest_gpuaccel.dispatch.wrapping import ESTIMATOR_ROOTS
from pytest_gpuaccel.method_call import MethodCall


def enter(
    stock: Callable[..., Any],
    method: str,
    estimator: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> ActiveCall | None:
    """None leaves the call to stock scikit-learn, unrecorded."""
    if context.process.at_first_call:
        context.start_if_waiting()
    here = context.current()
    engine, ledgers = context.scope_of(here)
    if engine is None:
        return None
    outer = here.enclosing if here.enclosing and here.enclosing.open else None
    if outer and outer.estimator_id == id(estimator):
        outer.reached_sklearn |= provenance.is_sklearns_computation(stock)
        return None
    if not (isinstance(estimator, ESTIMATOR_ROOTS) or _counts_as_one(estimator, engine, outer)):
        return None

    caller = sys._getframe(2)
    known = provenance.of_class(engine.backend, estimator.__class__)
    if outer and _is_part_of(outer, known.placer, caller, here):
        outer.reached_sklearn = True
        return None
    if type(estimator).__name__ in nesting.PLUMBING_NAMES and nesting.is_plumbing(
        estimator, method, caller, outer
    ):
        return None
    is_built_inside = (
        outer is not None and outer.holds_steps and nesting.is_built_by(outer.estimator, estimator)
    )
    call = MethodCall(estimator, method, args, kwargs, stock, "", is_built_inside)
    site = _site(engine, caller, here, outer)
    return ActiveCall(call, known, site, engine, ledgers, here, outer)


def enter_function(
    stock: Callable[..., Any], module: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> ActiveCall | None:
    """As `enter`, for a function."""
    if context.process.at_first_call:
        context.start_if_waiting()
    here = context.current()
    engine, ledgers = context.scope_of(here)
    if engine is None or (known := provenance.of_function(engine.backend, module, name)) is None:
        return None
    outer = here.enclosing if here.enclosing and here.enclosing.open else None
    caller = sys._getframe(2)
    if (outer and _is_part_of(outer, known.placer, caller, here)) or callers.makes_data_set(caller):
        return None
    if name == "cross_validate" and _runs(caller.f_back, "cross_val_score"):
        return None  # one driver, under the name that the user called
    call = MethodCall(None, name, args, kwargs, stock, module)
    site = _site(engine, caller, here, outer)
    return ActiveCall(call, known, site, engine, ledgers, here, outer)


def _counts_as_one(thing: Any, engine: Engine, outer: Enclosing | None) -> bool:
    """For an object that is no estimator by descent."""
    cls = thing.__class__
    if isinstance(thing, wrapping.search_trees):
        return True
    if outer is not None and outer.holds_steps and type(thing) in nesting.foreign_steps:
        return True
    return (
        isinstance(thing, wrapping.other_roots)
        and provenance.of_class(engine.backend, cls).placer is not engine.backend
    )


def _is_part_of(outer: Enclosing, placer: Placer, caller: FrameType, here: Context) -> bool:
    """Whether a library makes this call inside one of its own, as a forest does for its trees."""
    library = outer.library
    return outer.hides_all or (
        library is not None
        and library.extension in ("", placer.name)
        and callers.is_inside(library, caller, here)
    )


def _runs(frame: FrameType | None, function: str) -> bool:
    return frame is not None and frame.f_code.co_name == function


def _site(engine: Engine, caller: FrameType, here: Context, outer: Enclosing | None) -> str:
    site = engine.sites.find(caller, nested=bool(outer or here.launch_site)) or here.launch_site
    return site or (outer.site if outer else UNKNOWN_SITE)
