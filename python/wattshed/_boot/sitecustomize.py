"""Python runs this at start-up, because `wattshed run` puts its folder first on PYTHONPATH.

Every Python process under the job comes through here, whatever its version, so it stays small and
plain.
"""

import importlib
import importlib.util
import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _is_listening(path: str) -> bool:
    """On a shared file system, another node's socket exists and refuses connections."""
    import errno
    import socket

    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return probe.connect_ex(path) in (0, errno.EAGAIN)


def _join_driver(message: str) -> None:
    """Puts a Ray worker under its driver's session if it can reach that. See _ray.py."""
    import json

    variables = json.loads(message)
    if not _is_listening(variables["WATTSHED_SESSION"]):
        return
    for name, value in variables.items():
        if name.startswith("WATTSHED_"):
            os.environ.pop(name, None)
        if value is not None:
            os.environ.setdefault(name, value)


def _watch_imports() -> None:
    """Loads _watcher.py without its package, under the name that the package will import."""
    location = os.path.join(os.path.dirname(HERE), "_watcher.py")
    spec: Any = importlib.util.spec_from_file_location("wattshed._watcher", location)
    watcher: Any = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = watcher
    spec.loader.exec_module(watcher)
    watcher.watch()


def _run_shadowed_sitecustomize() -> None:
    """Imports the sitecustomize that Python would have found without this one."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
    this = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if "WATTSHED_DRIVER" in os.environ:
    _join_driver(os.environ.pop("WATTSHED_DRIVER"))
# A Ray worker may have no session, or two of these files on its path: its driver's and its node's.
if "WATTSHED_SESSION" in os.environ and "wattshed._watcher" not in sys.modules:
    _watch_imports()
_run_shadowed_sitecustomize()
