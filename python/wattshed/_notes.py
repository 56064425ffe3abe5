"""Phases, tokens, labels and batches, which a session records."""

from __future__ import annotations

import ctypes
import math
import os
import sys
from contextlib import ContextDecorator
from dataclasses import dataclass
from typing import Any, ClassVar

from . import _library, _provider
from ._job import stand_aside


class Notes:
    """What this process knows of its session."""

    wanted: ClassVar[bool] = bool(os.environ.get("WATTSHED_SESSION"))
    counted_by_script: ClassVar[bool] = False


def _is_compiled() -> bool:
    """Whether torch.compile is tracing the caller, whose graph a foreign call would break."""
    torch = sys.modules.get("torch")
    return torch is not None and hasattr(torch, "compiler") and torch.compiler.is_compiling()


def _call(function: str, *arguments: Any, in_stream: bool = False) -> Any:
    if not Notes.wanted or _is_compiled():
        return None
    try:
        call = getattr(_library.load_from_run(), function)
        return call(_provider.current_stream(), *arguments) if in_stream else call(*arguments)
    except Exception as error:
        Notes.wanted = False
        stand_aside(error)
        return None


def _encode(text: object) -> bytes:
    return str(text).encode(errors="replace")


class phase(ContextDecorator):
    """Names the work within a `with` block or a decorated function. Phases nest within a thread."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        if Notes.wanted and not _is_compiled():
            _call("ws_phase_begin", _encode(self._name), in_stream=True)

    def __exit__(self, *error: object) -> None:
        _call("ws_phase_end", in_stream=True)


def count_tokens(count: float) -> None:
    _call("ws_tokens", count, in_stream=True)


def tokens(count: float) -> None:
    """Counts tokens whose work has just been launched. Count each once, in one of the processes.

    `count` is a plain number. Reading one from a tensor on the GPU would wait for the GPU.
    """
    if Notes.wanted and not _is_compiled():
        Notes.counted_by_script = True
        count_tokens(count)


def label(key: str, value: object) -> None:
    """Describes the run, as `measure --label` does. A key's latest value stands."""
    if Notes.wanted and not _is_compiled():
        _call("ws_label", _encode(key), _encode(value))


@dataclass(frozen=True)
class Batch:
    """The figures to generate a batch with. One that was not offered is 0."""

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
    """Takes the job's own figures for a batch that it will generate, and gives those to use.

    Every rank calls it before each batch. The arguments are the fields of the C API's `ws_batch`.
    """
    figures = (concurrency, granule, group_size, completion_length, last_concurrency, served)
    batch = _library.Batch(ctypes.sizeof(_library.Batch), *figures)
    _call("ws_batch_begin", batch)
    return Batch(batch.concurrency, batch.group_size, batch.completion_length)


def joules_per_token() -> float | None:
    """Of this node's GPUs over the last 10 to 20 seconds of counts; None while unknown."""
    figure = _call("ws_joules_per_token")
    return None if figure is None or math.isnan(figure) else float(figure)
