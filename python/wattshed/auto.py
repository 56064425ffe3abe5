"""Importing this does what `wattshed run` would, for a launcher that cannot be wrapped.

Unless the process is already under `wattshed run`, the import starts one as a sidecar process, with
the options in WATTSHED_OPTIONS. If that fails, it prints a warning and does not raise.
"""

from __future__ import annotations

import atexit
import json
import os
import select
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from ._annotations import Session
from ._watcher import say, watch

__all__: list[str] = []

_VERSION = 1

# How long the sidecar may take to start, and to write its report.
_TIMEOUT_S = 30


def _program() -> str:
    installed = Path(__file__).with_name("_native") / "wattshed"
    return str(installed) if installed.exists() else "wattshed"


def _stop(sidecar: subprocess.Popen[bytes], owner: int) -> None:
    """Closing its input is not enough, since a forked worker may have that open too."""
    if os.getpid() == owner:
        with suppress(OSError, subprocess.TimeoutExpired):
            sidecar.communicate(b"\n", _TIMEOUT_S)


def _start() -> dict[str, str | None]:
    """Starts the sidecar, and returns the environment variables that connect a job to it."""
    options = shlex.split(os.environ.get("WATTSHED_OPTIONS", ""))
    command = [_program(), "run", "--sidecar", *options, "--", sys.executable, *sys.argv]
    sidecar = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    # Exit handlers run last to first, so the job will have been closed by then.
    atexit.register(_stop, sidecar, os.getpid())

    assert sidecar.stdout is not None
    output = select.poll()
    output.register(sidecar.stdout, select.POLLIN)
    line = sidecar.stdout.readline() if output.poll(1000 * _TIMEOUT_S) else b""
    if not line.startswith(b"{"):
        raise RuntimeError("wattshed run did not start")
    reply = json.loads(line)
    if reply["version"] != _VERSION:
        raise RuntimeError(f"{command[0]} is of another version than this package")
    return dict(reply["environment"])


def _enter_run() -> None:
    # Whatever happens next, the processes that this one starts are not to try again.
    os.environ["WATTSHED_SESSION"] = ""
    try:
        variables = _start()
    except Exception as error:
        say(f"saving nothing: {error}")
        return
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


if "WATTSHED_SESSION" not in os.environ:
    _enter_run()
    # The package was imported before there was a session to find.
    Session.active = bool(os.environ.get("WATTSHED_SESSION"))
if os.environ["WATTSHED_SESSION"]:
    watch()
