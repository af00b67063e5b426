"""Puts the start-up hook at the top of site-packages, which pyproject.toml cannot express.

That is how a Python that a test starts comes to record its calls. From 3.15, Python runs the
.start file and ignores the import line in a .pth file of the same name (PEP 829).
"""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

HOOK_FILES = ("pytest_gpuaccel.pth", "pytest_gpuaccel.start")


class BuildWithHook(build_py):
    def run(self):
        super().run()
        # An editable wheel is assembled in the install folder, and ignores the build folder.
        folder = self.get_finalized_command("install").install_lib if self.editable_mode else None
        target = Path(folder or self.build_lib)
        target.mkdir(parents=True, exist_ok=True)
        for name in HOOK_FILES:
            self.copy_file(name, str(target / name), preserve_mode=False)


setup(cmdclass={"build_py": BuildWithHook})
