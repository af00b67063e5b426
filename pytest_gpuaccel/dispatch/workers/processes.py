"""Patches what starts a process: `subprocess`, `os.system`, `multiprocessing` and `fork`."""

from __future__ import annotations

import inspect
import os
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from typing import Any

from pytest_gpuaccel import child_start
from pytest_gpuaccel.child_start import VARIABLE
from pytest_gpuaccel.dispatch import context
from pytest_gpuaccel.dispatch.workers import children, commands, environment, jupyter, submissions
from pytest_gpuaccel.dispatch.workers.patching import patch

_POOL_PACKAGES = ("multiprocessing", "concurrent", "joblib", "loky")
_POPEN_CWD_POSITION, _POPEN_ENV_POSITION = 9, 10


class _Forking(threading.local):
    # Whether a launcher has decided what this thread's fork is for, and the child's configuration.
    is_decided = False
    config: str | None = None


_forking = _Forking()


def patch_processes() -> None:
    """Patch each way to start a process, so that the child gets its configuration."""
    patch(subprocess.Popen, "__init__", _open_subprocess)
    patch(os, "system", _run_shell)
    for name in ("posix_spawn", "posix_spawnp"):
        if hasattr(os, name):
            patch(os, name, _spawn)
    patch(os, "execve", _execute)
    patch(BaseProcess, "start", _start_process)
    jupyter.patch_notebook_runners()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)


@contextmanager
def _forking_with(config: str | None) -> Iterator[None]:
    _forking.is_decided, _forking.config = True, config
    try:
        yield
    finally:
        _forking.is_decided, _forking.config = False, None


def _config_for_descendant(
    command: object = (), cwd: commands.Folder = None
) -> tuple[children.Child | None, str | None]:
    """Return a new child and its configuration.

    The children of a process that reports by a log write to the same one, and need no `Child`.
    """
    # Not for any other program: a conftest.py may run one to choose the GPU.
    if context.process.at_first_call and (
        not command or commands.runs_python(command, cwd, os.get_exec_path())
    ):
        context.start_if_waiting()
    if (
        context.base_scope(context.current()) is context.process.inherited
        and not context.current().profile
    ):
        return None, os.environ.get(VARIABLE)
    child = children.launch(jupyter.notebook_for(commands.words_of(command), cwd))
    return child, child.config if child else None


def _open_subprocess(
    open_: Callable[..., None], popen: subprocess.Popen[Any], *args: Any, **kwargs: Any
) -> None:
    __tracebackhide__ = True
    command = args[0] if args else kwargs.get("args")
    cwd = args[_POPEN_CWD_POSITION] if len(args) > _POPEN_CWD_POSITION else kwargs.get("cwd")
    child, config = _config_for_descendant(command, cwd)
    env = None
    if config and len(args) > _POPEN_ENV_POSITION:
        env = environment.for_child(args[_POPEN_ENV_POSITION], config)
        args = (*args[:_POPEN_ENV_POSITION], env, *args[_POPEN_ENV_POSITION + 1 :])
    elif config:
        env = kwargs["env"] = environment.for_child(kwargs.get("env"), config)
    if child:
        child.exit_code = lambda: 0  # should the launch fail
    with _forking_with(None):
        open_(popen, *args, **kwargs)
    if child:
        child.pid = popen.pid
        child.exit_code = lambda: _popen_exit_code(popen)
        child.must_report = lambda: commands.may_have_run_estimator(
            command, cwd, os.get_exec_path(env)
        )


def _popen_exit_code(popen: subprocess.Popen[Any]) -> int | None:
    if popen.returncode is not None or not hasattr(os, "waitid"):
        return popen.poll()
    return _exit_code(popen.pid)


def _exit_code(pid: int) -> int | None:
    """Return it without reaping the child, which its owner may mean to do with `os.waitpid`."""
    try:
        ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return 0
    return ended and ended.si_status * (1 if ended.si_code == os.CLD_EXITED else -1)


def _run_shell(system: Callable[[object], int], command: object) -> int:
    child, _ = _config_for_descendant(command)
    if child is None:
        return system(command)
    child.must_report = lambda: commands.may_have_run_estimator(command, None, os.get_exec_path())
    status: int | None = None
    child.exit_code = lambda: status
    try:
        with environment.exported(child.config):
            result = system(command)
        status = os.waitstatus_to_exitcode(result) if os.name == "posix" and result > 0 else result
    finally:
        status = status or 0
    return result


def _spawn(
    spawn: Callable[..., int],
    path: object,
    argv: Sequence[object],
    env: Mapping[Any, Any] | None,
    /,
    **options: object,
) -> int:
    child, config = (None, None) if _forking.is_decided else _config_for_descendant(argv)
    if child and hasattr(os, "waitid"):
        child.exit_code = lambda: 0  # should the launch fail
    pid = spawn(path, argv, environment.for_child(env, config) if config else env, **options)
    if child and hasattr(os, "waitid"):
        child.pid = pid
        child.exit_code = lambda: _exit_code(pid)
        child.must_report = lambda: commands.may_have_run_estimator(
            [path, *argv[1:]], None, os.get_exec_path()
        )
    return pid


def _execute(
    execve: Callable[..., None], path: object, argv: Sequence[object], env: Mapping[Any, Any] | None
) -> None:
    """Pass the configuration on for `os.spawnve`, which picks `execve` before it forks."""
    config = os.environ.get(VARIABLE) if context.process.inherited else None
    execve(path, argv, environment.for_child(env, config) if config else env)


def _start_process(start: Callable[[Any], None], process: Any) -> None:
    __tracebackhide__ = True
    child, config = None, None
    position = _initializer_position(process)
    if position is None:
        child, config = _config_for_descendant()
        if config:
            # First, so that a method is wrapped before the target is unpickled and bound to it.
            process.__dict__ = {
                "_gpuaccel": _CallOnUnpickle(child_start.prepare_recording, config),
                **vars(process),
            }
    elif process._args[position] is not None:
        # A pool's worker serves later tests too, so only its initializer counts for this one.
        child, initializer_config = _config_for_descendant()
        if initializer_config:
            arguments = list(process._args)
            arguments[position] = _Initializer(arguments[position], initializer_config)
            process._args = tuple(arguments)
    if child:
        child.exit_code = lambda: 0  # should the launch fail
    with _forking_with(config):
        start(process)
    if child:
        child.pid = process.pid
        child.exit_code = process._popen.poll  # `exitcode` raises once the process is closed


def _initializer_position(process: Any) -> int | None:
    """Return the index of its `initializer` argument, which only a pool's worker has."""
    target = getattr(process, "_target", None)
    if inspect.isfunction(target) and target.__module__.partition(".")[0] in _POOL_PACKAGES:
        parameters = list(inspect.signature(target).parameters)[: len(process._args)]
        if "initializer" in parameters:
            return parameters.index("initializer")
    return None


class _CallOnUnpickle:
    """An attribute of a `Process` that acts when "spawn" or "forkserver" unpickles it."""

    def __init__(self, action: Callable[[str], None], config: str) -> None:
        self._action = action
        self._config = config

    def __reduce__(self) -> tuple[Any, ...]:
        return self._action, (self._config,)


class _Initializer:
    def __init__(self, function: Callable[..., Any], config: str) -> None:
        self._wrapping = _CallOnUnpickle(children.prepare_for, config)
        self._function = function
        self._config = config

    def __call__(self, *args: object) -> Any:
        with context.entered(children.context_from(self._config)):
            return self._function(*args)


def _before_fork() -> None:
    if not _forking.is_decided:
        _, _forking.config = _config_for_descendant()


def _after_fork_in_child() -> None:
    """Start recording afresh, since the ledgers that a fork copies are never read again."""
    config, _forking.config, _forking.is_decided = _forking.config, None, False
    children.forget_all()
    submissions.forget_all()
    context.process.test = None
    children.start_recording(config)
    context.variable.set(context.process.root_context)
    if config:
        child_start.export_config(config, environment.inherited().get("PYTHONPATH"))
