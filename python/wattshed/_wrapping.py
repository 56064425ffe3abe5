"""Puts hooks around a framework's functions."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, Optional

from ._compiler import is_traced, uncompiled
from ._marker import Marker

# Takes a call's `args` and `kwargs` if it runs before the call, or its `args` and result if after.
Hook = Optional[Callable[[Any, Any], None]]


def argument(function: Any, name: str) -> Callable[[Any, Any], Any]:
    """Makes a quick way to pick one argument out of a function's `args` and `kwargs`."""
    parameters = inspect.signature(function).parameters
    position, default = list(parameters).index(name), parameters[name].default
    return lambda args, kwargs: (
        args[position] if position < len(args) else kwargs.get(name, default)
    )


def _wrap(function: Any, marker: Marker, before: Hook, after: Hook) -> Any:
    @uncompiled
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if is_traced():
            return function(*args, **kwargs)
        if before:
            marker.guarded(before, args, kwargs)
        result = function(*args, **kwargs)
        if after:
            marker.guarded(after, args, result)
        return result

    return wrapper


def wrap_all(marker: Marker, *targets: tuple[Any, str, Hook, Hook]) -> None:
    """Wraps each (owner, name, before, after), or none of them if one is missing."""
    wrappers = [
        (owner, name, _wrap(getattr(owner, name), marker, before, after))
        for owner, name, before, after in targets
    ]
    for owner, name, wrapper in wrappers:
        setattr(owner, name, wrapper)
