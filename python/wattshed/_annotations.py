"""Phases, tokens, labels and batches, which a session records."""

from __future__ import annotations

import ctypes
import math
import os
import sys
from collections.abc import Callable
from contextlib import ContextDecorator
from dataclasses import dataclass
from typing import Any, ClassVar

from . import _library, _provider
from ._job import warn_disabled

_COUNTS_SIZE = ctypes.sizeof(_library.Counts)


class Session:
    """What this process knows about the `run` or `measure` that is recording it."""

    active: ClassVar[bool] = bool(os.environ.get("WATTSHED_SESSION"))
    script_counts_tokens: ClassVar[bool] = False
    before_phase: ClassVar[Callable[[], None]] = lambda: None


def _is_being_compiled() -> bool:
    """Whether torch.compile is tracing the caller, whose graph a foreign call would break."""
    torch = sys.modules.get("torch")
    return torch is not None and hasattr(torch, "compiler") and torch.compiler.is_compiling()


def _call(function: str, *arguments: Any, in_stream: bool = False) -> Any:
    if not Session.active or _is_being_compiled():
        return None
    try:
        call = getattr(_library.load_from_run(), function)
        return call(_provider.current_stream(), *arguments) if in_stream else call(*arguments)
    except Exception as error:
        Session.active = False
        warn_disabled("recording phases, tokens and labels", error)
        return None


def _encode(text: object) -> bytes:
    return str(text).encode(errors="replace")


class phase(ContextDecorator):
    """Names the work within a `with` block or a decorated function. Phases nest within a thread."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        if Session.active and not _is_being_compiled():
            Session.before_phase()
            _call("ws_phase_begin", _encode(self._name), in_stream=True)

    def __exit__(self, *error: object) -> None:
        _call("ws_phase_end", in_stream=True)


def count_tokens(count: float, padded: float, samples: float) -> None:
    _call("ws_count", _library.Counts(_COUNTS_SIZE, count, padded, samples), in_stream=True)


def tokens(count: float, *, padded: float = 0, samples: float = 0) -> None:
    """Counts real tokens whose work has just been launched. Count each once, in one process.

    `padded` is the same count with its padding, and `samples` that of the sequences or images. Any
    of the three may be 0. They are plain numbers, since reading a tensor would wait for the GPU.
    """
    if Session.active and not _is_being_compiled():
        Session.script_counts_tokens = True
        try:
            count_tokens(float(count), float(padded), float(samples))
        except (TypeError, ValueError, RuntimeError) as error:
            Session.active = False
            warn_disabled("recording phases, tokens and labels", error)


def label(key: str, value: object) -> None:
    """Describes the run, as `--label` does. A new value for a key replaces the old one."""
    if Session.active and not _is_being_compiled():
        _call("ws_label", _encode(key), _encode(value))


@dataclass(frozen=True)
class Batch:
    """The settings to generate a batch with. A setting that the job did not pass is 0."""

    concurrency: int
    group_size: int
    completion_length: int


def batch_begin(
    concurrency: int,
    *,
    granule: int = 1,
    group_size: int = 0,
    completion_length: int = 0,
    last_concurrency: int = 0,
    served: bool = False,
) -> Batch:
    """Takes the job's own settings for a batch that it will generate, and returns those to use.

    Every rank calls it before each batch. The arguments are the fields of the C API's `ws_batch`.
    """
    settings = (concurrency, granule, group_size, completion_length, last_concurrency, served)
    batch = _library.Batch(ctypes.sizeof(_library.Batch), *settings)
    _call("ws_batch_begin", batch)
    return Batch(batch.concurrency, batch.group_size, batch.completion_length)


def joules_per_token() -> float | None:
    """The energy of this node's GPUs per token over the last 10 to 20 seconds, or None."""
    joules = _call("ws_joules_per_token")
    return None if joules is None or math.isnan(joules) else float(joules)
