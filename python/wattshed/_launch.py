"""The commands that pip puts on the PATH. Each executes the C program of the same name."""

import os
import signal
import sys
from pathlib import Path


def _execute(name: str) -> None:
    # Python ignores these two, and the wrapped job would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "_native" / name, [name, *sys.argv[1:]])


def wattshed() -> None:
    _execute("wattshed")


def wattshedd() -> None:
    _execute("wattshedd")
