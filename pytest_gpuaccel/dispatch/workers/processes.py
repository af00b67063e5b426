"""Patches of what starts a process: `subprocess`, `os.system`, `multiprocessing` and `fork`."""

from __future__ import annotations

import inspect
import os
import re
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import dropwhile
from multiprocessing.process import BaseProcess
from pathlib import PurePath
from typing import Any

from pytest_gpuaccel import child_start
from pytest_gpuaccel.child_start import VARIABLE
from pytest_gpuaccel.dispatch import context
from pytest_gpuaccel.dispatch.workers import children
from pytest_gpuaccel.dispatch.workers.patching import patch

_PYTHON = re.compile(r"python[\d.]*[tw]?(\.exe)?", re.IGNORECASE)
_EXITS_BEFORE_SITE = {"-V", "-VV", "--version", "-h", "--help"}
_POOL_PACKAGES = ("multiprocessing", "concurrent", "joblib", "loky")
_POPEN_ENV_POSITION = 10


class _Forking(threading.local):
    # Whether a launcher has settled what a fork on this thread is for, and the child's orders.
    settled = False
    orders: str | None = None


_forking = _Forking()


def patch_processes() -> None:
    patch(subprocess.Popen, "__init__", _open_subprocess)
    patch(os, "system", _run_shell)
    for name in ("posix_spawn", "posix_spawnp"):
        if hasattr(os, name):
            patch(os, name, _spawn)
    patch(BaseProcess, "start", _start_process)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)


@contextmanager
def _fork_orders(orders: str | None) -> Iterator[None]:
    _forking.settled, _forking.orders = True, orders
    try:
        yield
    finally:
        _forking.settled, _forking.orders = False, None


def _orders_for_descendant() -> tuple[children.Child | None, str | None]:
    """Within a child that reports by journal, its own children write to the same one."""
    if (
        context.base_scope(context.current()) is context.process.inherited
        and not context.current().watch
    ):
        return None, os.environ.get(VARIABLE)
    child = children.launch()
    return child, child.orders if child else None


def _open_subprocess(open_: Callable[..., None], popen: Any, *args: Any, **kwargs: Any) -> None:
    __tracebackhide__ = True
    child, orders = _orders_for_descendant()
    if orders and len(args) > _POPEN_ENV_POSITION:
        env = _with_orders(args[_POPEN_ENV_POSITION], orders)
        args = (*args[:_POPEN_ENV_POSITION], env, *args[_POPEN_ENV_POSITION + 1 :])
    elif orders:
        kwargs["env"] = _with_orders(kwargs.get("env"), orders)
    if child:
        child.exit_code = lambda: 0  # should the launch fail
    with _fork_orders(None):
        open_(popen, *args, **kwargs)
    if child:
        child.exit_code = lambda: _popen_exit_code(popen)
        child.must_answer = _runs_python(popen.args)


def _popen_exit_code(popen: Any) -> int | None:
    """Without reaping the child, which its owner may mean to do with `os.waitpid`."""
    if popen.returncode is not None or not hasattr(os, "waitid"):
        return popen.poll()
    try:
        ended = os.waitid(os.P_PID, popen.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return 0
    return ended and ended.si_status * (1 if ended.si_code == os.CLD_EXITED else -1)


def _with_orders(env: Any, orders: str) -> dict[Any, Any]:
    return {**(os.environ if env is None else env), VARIABLE: orders}


def _runs_python(command: Any) -> bool:
    if isinstance(command, str | bytes | os.PathLike):
        words = os.fsdecode(command).split()
    else:
        words = [os.fsdecode(word) for word in command]
    if words and PurePath(words[0]).name == "env":
        words = list(dropwhile(lambda word: word.startswith("-") or "=" in word, words[1:]))
    program = PurePath(words[0]).name if words else ""
    return bool(_PYTHON.fullmatch(program)) and _EXITS_BEFORE_SITE.isdisjoint(words[1:2])


def _run_shell(system: Callable[[Any], int], command: Any) -> int:
    child, _ = _orders_for_descendant()
    if child is None:
        return system(command)
    child.must_answer = _runs_python(command)
    os.putenv(VARIABLE, child.orders)
    status = 0
    try:
        status = system(command)
    finally:
        child.exit_code = lambda: (
            os.waitstatus_to_exitcode(status) if os.name == "posix" else status
        )
        if VARIABLE in os.environ:
            os.putenv(VARIABLE, os.environ[VARIABLE])
        else:
            os.unsetenv(VARIABLE)
    return status


def _spawn(spawn: Callable[..., int], path: Any, argv: Any, env: Any, /, **options: Any) -> int:
    orders = None if _forking.settled else _orders_for_descendant()[1]
    return spawn(path, argv, _with_orders(env, orders) if orders else env, **options)


def _start_process(start: Callable[[Any], None], process: Any) -> None:
    __tracebackhide__ = True
    child, orders = None, None
    position = _initializer_position(process)
    if position is None:
        child, orders = _orders_for_descendant()
        if orders:
            # First, so that a method is wrapped before the target is unpickled and bound to it.
            process.__dict__ = {"_gpuaccel": _OnArrival(child_start.arm, orders), **vars(process)}
    elif process._args[position] is not None:
        # A pool's worker serves later tests too, so only its initializer counts for this one.
        child, initializer_orders = _orders_for_descendant()
        if initializer_orders:
            arguments = list(process._args)
            arguments[position] = _Initializer(arguments[position], initializer_orders)
            process._args = tuple(arguments)
    if child:
        child.exit_code = lambda: 0  # should the launch fail
    with _fork_orders(orders):
        start(process)
    if child:
        child.exit_code = process._popen.poll  # `exitcode` raises once the process is closed


def _initializer_position(process: Any) -> int | None:
    """Only the main function of a pool's worker takes an `initializer`."""
    target = getattr(process, "_target", None)
    if inspect.isfunction(target) and target.__module__.partition(".")[0] in _POOL_PACKAGES:
        parameters = list(inspect.signature(target).parameters)[: len(process._args)]
        if "initializer" in parameters:
            return parameters.index("initializer")
    return None


class _OnArrival:
    """Rides on a `Process`, and acts when "spawn" or "forkserver" unpickles it in the child."""

    def __init__(self, action: Callable[[str], None], orders: str) -> None:
        self._action = action
        self._orders = orders

    def __reduce__(self) -> tuple[Any, ...]:
        return self._action, (self._orders,)


class _Initializer:
    def __init__(self, function: Callable[..., Any], orders: str) -> None:
        self._wrapping = _OnArrival(children.prepare_for, orders)
        self._function = function
        self._orders = orders

    def __call__(self, *args: Any) -> Any:
        with context.entered(children.context_under(self._orders)):
            return self._function(*args)


def _before_fork() -> None:
    if not _forking.settled:
        _, _forking.orders = _orders_for_descendant()


def _after_fork_in_child() -> None:
    """The ledgers that a fork copies are never read again."""
    orders, _forking.orders, _forking.settled = _forking.orders, None, False
    children.forget_all()
    context.process.test = None
    children.obey(orders)
    context.variable.set(context.process.root_context)
    if orders:
        os.environ[VARIABLE] = orders
