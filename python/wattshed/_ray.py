"""Hooks for Ray, which bring a job's workers under its driver's session.

A worker inherits its environment from `ray start`, and gets from the driver only the job's runtime
environment. So the hooks add two variables to that, as Ray serialises it. PYTHONPATH leads to
_boot/sitecustomize.py, and WATTSHED_DRIVER holds the session's variables, which that file adopts if
the session is within reach. A worker on another node keeps those of its own node.
"""

from __future__ import annotations

import copy
import functools
import json
import os
import sys
from typing import Any

from . import _annotations, _watcher
from ._job import warn_disabled

_BOOT = os.path.join(os.path.dirname(os.path.abspath(_watcher.__file__)), "_boot")

_VARIABLES = (
    "WATTSHED_SESSION",
    "WATTSHED_LIBRARY",
    "WATTSHED_SOCKET",
    "WATTSHED_NO_CONTROL",
    "WATTSHED_STEER",
    "WATTSHED_FILLER",
    "WATTSHED_TRIAL",
)
_INJECTION = "CUDA_INJECTION64_PATH"


def _describe_session() -> str:
    variables = {name: os.environ.get(name) for name in _VARIABLES}
    if os.path.basename(os.environ.get(_INJECTION, "")).startswith("libwattshed"):
        variables[_INJECTION] = os.environ[_INJECTION]
    return json.dumps(variables).replace("$", r"\u0024")  # Ray would expand what follows it


def _extended(runtime_env: Any, is_job: bool) -> Any:
    """An actor or a task inherits the job's variables, except for those that it sets itself."""
    variables = dict(runtime_env.get("env_vars") or {})
    # An image has a path of its own, and cannot see the session.
    in_image = runtime_env.get("container") or runtime_env.get("image_uri")
    if in_image or not (is_job or "PYTHONPATH" in variables):
        return runtime_env
    # With braces, an unset path would become an empty entry, which means the current folder.
    path = variables.get("PYTHONPATH", "$PYTHONPATH")
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, (_BOOT, path)))
    if is_job:
        variables["WATTSHED_DRIVER"] = _describe_session()
    extended = copy.copy(runtime_env)
    extended["env_vars"] = variables
    return extended


def install(utils: Any) -> None:
    if not _annotations.Session.active:
        return
    serialise = utils.get_runtime_env_info

    @functools.wraps(serialise)
    def extend_and_serialise(runtime_env: Any, **options: Any) -> Any:
        try:
            runtime_env = _extended(runtime_env, options.get("is_job_runtime_env", False))
        except Exception as error:
            warn_disabled("following Ray's workers", error)
        return serialise(runtime_env, **options)

    # The other two have imported it by name already if wattshed.auto came after Ray.
    for module in utils, sys.modules.get("ray.actor"), sys.modules.get("ray.remote_function"):
        if hasattr(module, "get_runtime_env_info"):
            vars(module)["get_runtime_env_info"] = extend_and_serialise
