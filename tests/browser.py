"""Finds a Chromium for the dashboard's tests. `python -m tests.browser` installs one if there is none."""

import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.packages import install_package

NAMES = ("chromium", "chromium-browser", "google-chrome")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def find(playwright):
    """The system's browser, or else the one that Playwright's installer left."""
    paths = filter(None, map(shutil.which, (*NAMES, playwright.chromium.executable_path)))
    # Ubuntu's package is only a stub where snaps cannot run, so each one is tried.
    working = (
        path for path in paths if subprocess.run([path, "--version"], capture_output=True).returncode == 0
    )
    return next(working, None)


def launch(playwright):
    path = find(playwright)
    assert path, "there is no Chromium; `make test` installs one"
    return playwright.chromium.launch(executable_path=path, args=FLAGS)


def _works():
    with sync_playwright() as playwright:
        return bool(find(playwright))


def _install_with_playwright():
    subprocess.run([Path(sys.executable).with_name("playwright"), "install", "--no-shell", "chromium"])


if __name__ == "__main__":
    for install in (lambda: install_package("chromium"), _install_with_playwright):
        if _works():
            sys.exit()
        print("Installing Chromium for the dashboard's tests.", flush=True)
        install()
    sys.exit(
        None if _works() else "Chromium could not be installed. Install it yourself, and put it on PATH."
    )
