"""Puts pytest_gpuaccel.pth at the top of site-packages, which pyproject.toml cannot express.

That file is how a Python that a test starts comes to record its calls.
"""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

HOOK = "pytest_gpuaccel.pth"


class BuildWithHook(build_py):
    def run(self):
        super().run()
        # An editable wheel is assembled in the install folder, and ignores the build folder.
        folder = self.get_finalized_command("install").install_lib if self.editable_mode else None
        target = Path(folder or self.build_lib)
        target.mkdir(parents=True, exist_ok=True)
        self.copy_file(HOOK, str(target / HOOK), preserve_mode=False)


setup(cmdclass={"build_py": BuildWithHook})
