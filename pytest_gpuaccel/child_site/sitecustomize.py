"""Tells the parent when a child Python that lacks this package imports scikit-learn.

Any Python behind any launcher finds this file on its `PYTHONPATH`. So it uses the standard library
alone, and syntax that Python 2.7 reads too. It takes its folder out of `sys.path` and `os.environ`,
keeps it in what further processes inherit, and then runs the `sitecustomize` that it shadows.
"""

import os
import sys

# Holds the child's configuration: see `child_start.pack`.
VARIABLE = "GPUACCEL_PARENT"
FOLDER = os.path.dirname(os.path.abspath(__file__))
# Stands for a `PYTHONPATH` that is set and empty: an empty entry would be the working directory.
_WAS_EMPTY = FOLDER + os.pathsep + FOLDER

# Set by `child_start` in a process that will record its calls. Any other reports them as lost.
will_record = False


def with_folder(python_path):
    """Return the `PYTHONPATH` for a child that would have had this one. None means unset."""
    python_path = without_folder(python_path)
    if python_path is None:
        return FOLDER
    return FOLDER + os.pathsep + python_path if python_path else _WAS_EMPTY


def without_folder(python_path):
    """Return the `PYTHONPATH` as it was before `with_folder`."""
    if python_path is None or python_path == _WAS_EMPTY:
        return python_path and ""
    entries = [entry for entry in python_path.split(os.pathsep) if entry != FOLDER]
    return os.pathsep.join(entries) if entries else None


def with_config(environment, config):
    """Return a copy of an environment, whose names may be bytes, in which any Python reports."""
    copy = {_text(name): value for name, value in environment.items()}
    python_path = copy.get("PYTHONPATH")
    copy["PYTHONPATH"] = with_folder(None if python_path is None else _text(python_path))
    copy[VARIABLE] = config
    return copy


def _text(value):
    return value if isinstance(value, str) else getattr(os, "fsdecode", str)(value)


def pass_on(python_path):
    """Keep the folder in what this process's children inherit, and out of `os.environ`."""
    if not hasattr(os.putenv, "gpuaccel"):
        _patch_launchers()
    if FOLDER in os.environ.get("PYTHONPATH", ""):
        shown = without_folder(os.environ.pop("PYTHONPATH"))
        if shown is not None:
            os.environ["PYTHONPATH"] = shown
    os.putenv("PYTHONPATH", with_folder(python_path))


def _patch_launchers():
    putenv = os.putenv

    def put(original, name, value):
        return original(name, with_folder(_text(value)) if _text(name) == "PYTHONPATH" else value)

    def unset(original, name):
        return putenv(name, FOLDER) if _text(name) == "PYTHONPATH" else original(name)

    def spawn(original, *args, **options):
        if len(args) > 2 and hasattr(args[2], "items"):
            args = args[:2] + (_for_descendant(args[2]),) + args[3:]
        return original(*args, **options)

    def fork_exec(original, *args):
        # What `subprocess` calls. That module is too slow to import in every child.
        if len(args) > 5 and isinstance(args[5], list):
            given = dict(_text(entry).partition("=")[::2] for entry in args[5])
            entries = [os.fsencode("=".join(pair)) for pair in _for_descendant(given).items()]
            args = args[:5] + (entries,) + args[6:]
        return original(*args)

    _patch(os, "putenv", put)
    _patch(os, "unsetenv", unset)
    for name in ("execve", "posix_spawn", "posix_spawnp"):
        _patch(os, name, spawn)
    _patch(sys.modules.get("subprocess"), "_fork_exec", fork_exec)
    try:
        import _posixsubprocess
    except ImportError:
        return
    _patch(_posixsubprocess, "fork_exec", fork_exec)


def _for_descendant(environment):
    given = [value for name, value in environment.items() if _text(name) == VARIABLE]
    config = given[0] if given else os.environ.get(VARIABLE)
    return with_config(environment, config) if config else environment


def _patch(module, name, replacement):
    original = getattr(module, name, None)

    def patched(*args, **kwargs):
        return replacement(original, *args, **kwargs)

    if original is not None:
        patched.__name__, patched.__module__ = name, module.__name__
        patched.__qualname__, patched.__doc__ = name, original.__doc__
        patched.__wrapped__, patched.gpuaccel = original, True
        setattr(module, name, patched)
        if original in getattr(os, "supports_fd", ()):
            os.supports_fd.add(patched)


class _ImportDetector(object):
    """An import finder that finds nothing, and reports an import of scikit-learn."""

    def __init__(self, config):
        self._log = bytes(bytearray.fromhex(config.partition("-")[0]))
        self._seen = False

    def find_spec(self, name, path=None, target=None):
        # A submodule, since a mere search for scikit-learn, or a failed import, runs none of it.
        if not self._seen and name.startswith("sklearn."):
            self._seen = True
            if not _is_recording():
                self.report("unrecorded")

    find_module = find_spec

    def report(self, event):
        line = '["%s", %d, null]\n' % (event, os.getpid())
        try:
            descriptor = os.open(self._log, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(descriptor, line.encode("ascii"))
            finally:
                os.close(descriptor)
        except OSError:
            try:  # which the parent takes as a loss
                os.unlink(os.path.realpath(self._log))
            except OSError:
                pass


def _is_recording():
    # `site` runs this file as a module of its own, apart from the one that the package imports.
    imported = sys.modules.get("pytest_gpuaccel.child_site.sitecustomize")
    return getattr(imported, "will_record", False)


def _start():
    sys.path[:] = [entry for entry in sys.path if entry != FOLDER]
    sys.path_importer_cache.pop(FOLDER, None)
    pass_on(os.environ.get("PYTHONPATH"))
    if os.environ.get(VARIABLE) and not _is_recording():
        detector = _ImportDetector(os.environ[VARIABLE])
        detector.report("started")
        sys.meta_path.insert(0, detector)
    # Python 2 clears the globals of a module that nothing holds.
    os.putenv.gpuaccel = sys.modules.pop(__name__)
    __import__(__name__)  # where there is no other, `site` expects the ImportError


if __name__ == "sitecustomize":
    _start()
