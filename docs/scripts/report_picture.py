"""Take docs/images/html-report.png from a run of the examples. It needs Chromium on PATH."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

DOCS = Path(__file__).parents[1]

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    report = Path(folder, "report.html")
    options = "--gpu-mode=predict", f"--gpu-report=html:{report}"
    subprocess.run([sys.executable, "-m", "pytest", DOCS.parent / "examples", *options], check=True)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1000, "height": 760})
    page.goto(report.as_uri())
    page.screenshot(path=DOCS / "images" / "html-report.png")
