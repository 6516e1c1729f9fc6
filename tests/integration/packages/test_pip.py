"""`pip install` from a git URL, which compiles the whole project."""

import os
import shutil
from pathlib import Path

import pythons
from harness import SOURCE, slow
from venvs import check_the_command, check_the_import_and_spans

pytestmark = [pythons.unsanitized, slow]


def pip_install(harness, python, *requirements):
    """Returns the bin folder of a new venv. pip keeps the caller's settings, such as its index."""
    harness.run([python, "-m", "venv", "venv"])
    folder = harness.folder / "venv/bin"
    command = [folder / "pip", "install", "--quiet", *requirements]
    harness.run(command, env=dict(os.environ), timeout=550)
    return folder


def commit_the_source(harness):
    """With what is not committed yet. Returns the repository's URL."""
    origin = harness.folder / "origin"
    for folder in ("collector", "docs", "exporter", "proto", "shm", "tools"):
        shutil.copytree(SOURCE / folder, origin / folder, ignore=shutil.ignore_patterns("target"))
    for file in filter(Path.is_file, SOURCE.glob("[!.]*")):
        shutil.copy(file, origin)
    git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in ("init", "add .", "commit -m all"):
        harness.run([*git, *command.split()])
    return origin.as_uri()


def test_pip_installs_the_package_with_its_programs(harness):
    url = f"git+{commit_the_source(harness)}"
    folder = pip_install(harness, pythons.interpreter(), url, "opentelemetry-sdk")
    check_the_command(harness, folder)
    check_the_import_and_spans(harness, folder)
