"""A copy of the installed scikit-learn with some source changed, as a later release might."""

import os
import re
import shutil
from pathlib import Path

import sklearn

INSTALLED = Path(sklearn.__path__[0])


class EditedSklearn:
    """Links to the installed files, but for those edited. `folder` goes on PYTHONPATH."""

    def __init__(self, folder):
        self.folder = folder
        skipped = shutil.ignore_patterns("tests")
        shutil.copytree(INSTALLED, folder / "sklearn", copy_function=os.symlink, ignore=skipped)
        for libraries in INSTALLED.parent.glob("scikit_learn.libs"):
            (folder / libraries.name).symlink_to(libraries)

    def substitute(self, file, pattern, replacement, count=0):
        path = self.folder / "sklearn" / file
        text, made = re.subn(pattern, replacement, path.read_text(encoding="utf-8"), count=count)
        assert made, f"{file} has no {pattern}"
        path.unlink()
        path.write_text(text, encoding="utf-8")

    def rename(self, name, *files):
        for file in files:
            self.substitute(file, rf"\b{name}\b", f"{name}_renamed")

    def append(self, file, source):
        self.substitute(file, r"\Z", lambda _: f"\n{source}\n")
