"""Finds and runs clients that are programs of their own."""

import os
import shutil
import subprocess

import pytest


def require(present, client):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"{client} is missing: run tests/clients/install.sh"
        )
    return present


def run(program, *arguments, input=None, env=None):
    path = require(shutil.which(program), program)
    environment = {**os.environ, "PGCLIENTENCODING": "UTF8", **(env or {})}
    done = subprocess.run(
        [path, *map(str, arguments)], input=input, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done
