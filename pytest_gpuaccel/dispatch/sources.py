"""Decides which files are the user's, and names each the same however it is installed.

A file under the rootdir goes by its path from there, and so does its installed copy. One from
elsewhere goes by its path from its top-level package, after `.../`.
"""

from __future__ import annotations

import json
import os
import sys
import sysconfig
import tempfile
from contextlib import suppress
from functools import cache, cached_property
from importlib import metadata, util
from itertools import islice
from pathlib import Path, PurePath

import joblib
import sklearn

from pytest_gpuaccel.errors import SettingError
from pytest_gpuaccel.results.records import ELSEWHERE

_SITE_FOLDERS = ("site-packages", "dist-packages")
_PYTHON_FOLDERS = tuple(
    Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "scripts")
)
# Never the user's source, wherever they are installed.
_OWN_FOLDERS = (Path(joblib.__path__[0]), Path(sklearn.__path__[0]), Path(__file__).parents[1])
_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_NOT_SOURCE = frozenset({"__pycache__", "build", "dist", "node_modules", *_SITE_FOLDERS})
# How deep a monorepo's projects are looked for, and in how many folders at most.
_MAX_DEPTH, _MAX_FOLDERS = 4, 5000
_TEMPORARY = Path(tempfile.gettempdir())


class Project:
    """The rootdir's own code, that of its repository, and the packages named as source."""

    def __init__(self, root: Path, packages: tuple[str, ...]) -> None:
        self._root = root
        self._packages = packages

    def name_of(self, filename: str, *, is_claimed: bool = False) -> str:
        """Return the name that sites show, or "" for a library's file."""
        path = Path(os.path.abspath(filename))  # noqa: PTH100  (resolve() would follow links)
        is_users = is_claimed or _is_test(path)  # even where tests are installed
        if not is_users and any(map(path.is_relative_to, _OWN_FOLDERS)):
            return ""
        folder = self._installation_folder(path)
        if folder is None:
            if not is_users and any(map(path.is_relative_to, _PYTHON_FOLDERS)):
                return ""
            return self._name_in_checkout(path)
        inner = path.relative_to(folder)
        if self._root.is_relative_to(folder) and path.is_relative_to(self._root):
            return path.relative_to(self._root).as_posix() if is_users else ""
        original = self._original_of(inner)
        if original and original.is_relative_to(self._root):
            return original.relative_to(self._root).as_posix()
        if is_users or original or self._is_named(inner) or inner in _installed_locally(folder):
            return ELSEWHERE + inner.as_posix()
        return ""

    def prefers(self, filename: str) -> bool:
        """Return whether it is in a named package, a test, or no module at all."""
        path = Path(filename)
        if _is_test(path) or (module := module_at(filename)) in ("", "__main__"):
            return True
        return self._is_named(PurePath(*module.split(".")))

    def has_package(self, parts: list[str]) -> bool:
        """Return whether the package exists, without importing it.

        It also looks in folders that pytest has yet to put on the path.
        """
        try:
            spec = util.find_spec(parts[0])
        except (ImportError, ValueError):
            spec = None
        if spec and len(parts) == 1:
            return True
        tops = [Path(each) for each in (spec and spec.submodule_search_locations) or ()]
        tops += [folder / parts[0] for folder in self._source_folders]
        paths = [top.joinpath(*parts[1:]) for top in tops]
        return any(path.is_dir() or path.with_suffix(".py").is_file() for path in paths)

    def _is_named(self, inner: PurePath) -> bool:
        module = ".".join(inner.with_suffix("").parts) + "."
        return any(module.startswith(f"{package}.") for package in self._packages)

    def _installation_folder(self, path: Path) -> Path | None:
        """Return its `site-packages`, or a folder that `pip install --target` has filled."""
        for folder in path.parents:
            if folder.name in _SITE_FOLDERS:
                return folder
        on_path = {os.path.abspath(entry) for entry in map(str, sys.path)}  # noqa: PTH100
        for folder in path.parents:
            is_candidate = str(folder) in on_path and folder != self._root
            if is_candidate and path.relative_to(folder).as_posix() in _installed_in(folder):
                return folder
        return None

    def _name_in_checkout(self, path: Path) -> str:
        if path.is_relative_to(self._root):
            return path.relative_to(self._root).as_posix()
        depth = module_at(str(path)).count(".") + (path.stem == "__init__")
        if depth:
            return ELSEWHERE + "/".join(path.parts[-depth - 1 :])
        if self._original_of(PurePath(path.name)) == path or self._is_named(PurePath(path.name)):
            return ELSEWHERE + path.name
        with suppress(ValueError):  # on another drive
            if not _TEMPORARY.is_relative_to(os.path.commonpath([path, self._root])):
                return Path(os.path.relpath(path, self._root)).as_posix()
        return path.as_posix()

    def _original_of(self, inner: PurePath) -> Path | None:
        """Return the file in the checkout from which an installed one was built."""
        for top in self._source_folders:
            if (top / inner).is_file() and inner.as_posix() not in _installed_in(top):
                return top / inner
        return None

    @cached_property
    def _source_folders(self) -> list[Path]:
        """The folders that can hold top-level packages, the rootdir's first."""
        repository = next((up for up in self._root.parents if (up / ".git").exists()), None)
        if (self._root / ".git").exists():
            repository = None
        above = next((up for up in self._root.parents[:2] if _is_project(up)), None)
        projects = [self._root, *_projects_under(self._root)]
        if outer := repository or above:
            projects += [outer, *_projects_under(outer)]
        return [top for project in dict.fromkeys(projects) for top in _source_folders_of(project)]


def check_packages(root: Path, packages: tuple[str, ...], option: str) -> None:
    """Raise, naming `option`, for a package that cannot be found."""
    project = Project(root, packages)
    for package in packages:
        if not project.has_package(package.split(".")):
            raise SettingError(f"{option}: no package named {package!r} was found")


def _is_test(path: Path) -> bool:
    return (
        path.name == "conftest.py" or path.name.startswith("test_") or path.stem.endswith("_test")
    )


def _is_project(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in _PROJECT_FILES)  # noqa: PTH113


def _projects_under(top: Path) -> list[Path]:
    seen: list[Path] = []
    level = [top]
    for _ in range(_MAX_DEPTH):
        level = [child for folder in level for child in _subfolders(folder)]
        seen += level[: _MAX_FOLDERS - len(seen)]
        if len(seen) == _MAX_FOLDERS:
            break
    return list(filter(_is_project, seen))


def _source_folders_of(project: Path) -> list[Path]:
    """Return the project's folder, and each inside it that is no package, `src` first."""
    inner = (each for each in _subfolders(project) if not os.path.isfile(each / "__init__.py"))  # noqa: PTH113
    return [project, *sorted(inner, key=lambda folder: folder.name != "src")]


def _subfolders(folder: Path) -> list[Path]:
    """Return those that can hold a project. An environment has none."""
    try:
        with os.scandir(folder) as entries:
            names = {entry.name: entry.is_dir() for entry in islice(entries, _MAX_FOLDERS)}
    except OSError:
        return []
    if not names.keys().isdisjoint(("pyvenv.cfg", "conda-meta")):
        return []
    return [
        folder / name
        for name in sorted(names)
        if names[name] and name[0] != "." and name not in _NOT_SOURCE
    ]


def module_at(filename: str) -> str:
    """Return the name under which a file was imported, or ""."""
    for name, module in sys.modules.copy().items():
        with suppress(AttributeError):  # a lazy module must not be woken
            if object.__getattribute__(module, "__dict__").get("__file__") == filename:
                return "__main__" if name == "__mp_main__" else name
    return ""


@cache
def _installed_in(folder: Path) -> frozenset[str]:
    found = metadata.distributions(path=[str(folder)])
    return frozenset(file for each in found for file in _recorded_files(each))


@cache
def _installed_locally(folder: Path) -> frozenset[PurePath]:
    """Return the files installed from a folder, whose editable install would be source too."""
    files: set[PurePath] = set()
    for origin in folder.glob("*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError):
            if "dir_info" in json.loads(origin.read_bytes()):
                files.update(
                    map(PurePath, _recorded_files(metadata.Distribution.at(origin.parent)))
                )
    return frozenset(files)


def _recorded_files(distribution: metadata.Distribution) -> list[str]:
    """Return the files in its RECORD. `Distribution.files` would look each one up on disk."""
    return [line.partition(",")[0] for line in (distribution.read_text("RECORD") or "").split("\n")]
