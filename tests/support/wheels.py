"""What installing a wheel leaves behind, with no build and no pip."""

import json
import shutil


def install_as_wheel(package, folder, *, built_from=None):
    """`built_from` is the project's folder, which pip notes after `pip install FOLDER`."""
    shutil.copytree(package, folder / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    info = folder / f"{package.name}-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package.name}\nVersion: 1\n")
    files = (path.relative_to(folder).as_posix() for path in (folder / package.name).rglob("*.py"))
    (info / "RECORD").write_text("".join(f"{file},,\n" for file in files))
    if built_from:
        origin = {"url": built_from.as_uri(), "dir_info": {}}
        (info / "direct_url.json").write_text(json.dumps(origin))
