"""The Python binding of the C API for steps and passes."""

from __future__ import annotations

import atexit
import ctypes
from operator import index
from typing import Any, ClassVar, Literal

from . import _library, _provider, _store
from ._watcher import say

Pass = Literal["forward", "backward", "backward_input", "backward_weight", "optimizer"]

_MARKS = ("ws_step", "ws_pass_begin", "ws_pass_end", "ws_pause_point")


def warn_disabled(feature: str, error: Exception) -> None:
    say(f"{feature} is disabled in this process after an error: {error!r}")


class Job:
    """Marks one process's steps and passes in its CUDA stream.

    Outside `wattshed run` and `measure` it does nothing. No method waits, unless the job is paused
    or a filler is lowering its power, and none raises because of an error in the GPU or in
    Wattshed.

    `workload` is any text that changes with the model and its shapes. `device` is a torch device,
    by default the current one. A process has one job at a time, so a new one closes the last.
    """

    _newest: ClassVar[Job | None] = None

    def __init__(self, rank: int, ranks: int, *, workload: str = "", device: Any = None) -> None:
        self._handle: ctypes.c_void_p | None = None
        self._gpu: _provider.Provider | None = None
        self._gather: _store.StoreGather | None = None
        if Job._newest is not None:
            Job._newest.close()
        Job._newest = self
        try:
            self._open(rank, ranks, workload, device)
        except Exception as error:
            warn_disabled("marking steps", error)

    def _open(self, rank: int, ranks: int, workload: str, device: Any) -> None:
        library = _library.load_from_run()
        if library is None:
            return
        self._library = library
        self._marks = {name: _library.unchecked(library, name) for name in _MARKS}
        self._gpu = _provider.find(device)
        self._gather = _store.find(rank, ranks, self.close)
        config = _library.JobConfig(
            size=ctypes.sizeof(_library.JobConfig),
            rank=rank,
            ranks=ranks,
            gpu_uuid=self._gpu.uuid.encode() if self._gpu else None,
            workload=workload.encode(errors="replace"),
            all_gather=self._gather.callback if self._gather else _library.AllGather(),
        )
        self._give_size = _library.holding_gil(library, "ws_microbatch_size")
        handle = library.ws_job_open(config)
        self._handle = None if handle is None else ctypes.c_void_p(handle)
        atexit.register(self.close)

    def _mark(self, function: str, *arguments: int, ends_pass: bool = False) -> None:
        """With `ends_pass`, two marks share the cost of finding the stream."""
        if self._handle is None or self._gpu is None:
            return
        try:
            with self._gpu as stream:
                pointer = ctypes.c_void_p(stream)
                if ends_pass:
                    self._marks["ws_pass_end"](self._handle, pointer)
                self._marks[function](self._handle, pointer, *arguments)
        except Exception as error:
            self.close()
            warn_disabled("marking steps", error)

    def step(self) -> None:
        """Marks the start of a step. Every rank marks every step."""
        self._mark("ws_step")

    def pass_begin(self, kind: Pass, stage: int, microbatch: int) -> None:
        """Call once the stream has been made to wait for the pass's input."""
        if kind not in _library.PASSES:
            raise ValueError(f"{kind!r} is not a pass (write {', '.join(_library.PASSES)})")
        self._mark("ws_pass_begin", _library.PASSES[kind], index(stage), index(microbatch))

    def pass_end(self) -> None:
        """Call once the pass's last kernel has been launched."""
        self._mark("ws_pass_end")

    def pause_point(self) -> None:
        """Offers a budget one more place to pause, as between the batches of an evaluation."""
        self._mark("ws_pause_point")

    def _next_step(self) -> None:
        self._mark("ws_step", ends_pass=True)

    def _next_pass(self, kind: Pass, stage: int, microbatch: int) -> None:
        self._mark("ws_pass_begin", _library.PASSES[kind], stage, microbatch, ends_pass=True)

    def microbatch_size(self, microbatch: int, tokens: float, sequences: float = 0) -> None:
        """Call after `step`, as soon as the size of one of its microbatches is known.

        `tokens` includes padding, and `sequences` is how many rows they fill. Both are
        plain numbers, since reading one from a tensor on the GPU would wait for the GPU.
        """
        if self._handle is not None:
            self._give_size(self._handle, microbatch, tokens, sequences)

    def close(self) -> None:
        """Restores the GPU's settings. This also happens when the interpreter exits."""
        handle, self._handle = self._handle, None
        if handle is not None:
            atexit.unregister(self.close)
            if self._gather is not None:
                self._gather.start_closing()
            # A thread that prefetches may be about to give a size. It will pass NULL instead.
            address, handle.value = handle.value, None
            self._library.ws_job_close(address)
