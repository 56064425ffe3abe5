"""Lets a script that computes on the CPU spend time on a GPU of `wattshed simulate`."""

from __future__ import annotations

import ctypes
import functools
import os
import uuid
from collections import deque
from typing import Literal

__all__ = ["charge", "collective", "synchronize"]

_WORK = {"forward": 0, "backward": 1, "optimizer": 2}


class _Gpu:
    """The simulated GPU of this process's LOCAL_RANK, as a provider."""

    def __init__(self, driver: ctypes.CDLL, index: int, count: int) -> None:
        raw = ctypes.create_string_buffer(16)
        self.driver, self.index, self.count = driver, index, count
        self.events: deque[ctypes.c_void_p] = deque()  # that `synchronize` has yet to wait for
        self.context = ctypes.c_void_p()
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(self.context), index)
        driver.cuDeviceGetUuid_v2(raw, index)
        self.uuid = str(uuid.UUID(bytes=raw.raw))

    def __enter__(self) -> int:
        self.driver.cuCtxSetCurrent(self.context)
        return 0

    def __exit__(self, *error: object) -> None:
        pass


@functools.cache
def _gpu() -> _Gpu | None:
    if not os.environ.get("WATTSHED_SIMULATION"):
        return None
    driver = ctypes.CDLL("libcuda.so.1")
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return None
    return _Gpu(driver, int(os.environ.get("LOCAL_RANK", "0")) % count.value, count.value)


def charge(
    work: Literal["forward", "backward", "optimizer"],
    seconds: float,
    load: float = 1,
    *,
    wait: bool = True,
) -> None:
    """Runs work that takes `seconds` at the highest clock.

    `load` is how much of the GPU it fills, which scales the power that it adds to idle. Without
    `wait` the work is only queued, as a kernel is. Without a simulated GPU it returns at once.
    """
    if work not in _WORK:
        raise ValueError(f"{work!r} is not a kind of work (write {', '.join(_WORK)})")
    gpu = _gpu()
    if gpu is None:
        return
    if gpu.driver.ws_sim_launch_light(
        gpu.context, _WORK[work], *map(ctypes.c_double, (seconds, load))
    ):
        raise ValueError(f"the simulated GPU cannot work for {seconds!r} seconds at load {load!r}")
    if wait:
        gpu.driver.cuStreamSynchronize(gpu.context)


def collective(seconds: float, gpus: int | None = None, stride: int = 1) -> None:
    """Queues a collective, which waits in the stream for the other GPUs and then takes `seconds`.

    It is among every `stride`th of the machine's first `gpus` GPUs, by default all of them.
    Each of those must queue it too.
    """
    gpu = _gpu()
    if gpu is None:
        return
    gpus = gpu.count if gpus is None else gpus
    if gpu.driver.ws_sim_collective(gpu.context, gpus, stride, ctypes.c_double(seconds)):
        raise ValueError(
            f"simulated GPU {gpu.index} of {gpu.count} cannot join a collective of {seconds!r} "
            f"seconds among {gpus!r} GPUs with stride {stride!r}"
        )


def synchronize(ahead: int = 0) -> None:
    """Waits for the work that has been queued, but for that since `ahead` calls of this ago.

    Called once a step with `ahead=2`, it lets the host run two steps ahead of the GPU.
    """
    if ahead < 0:
        raise ValueError(f"the host cannot be {ahead!r} calls ahead (write 0 or more)")
    gpu = _gpu()
    if gpu is None:
        return
    with gpu:
        gpu.events.append(ctypes.c_void_p())
        gpu.driver.cuEventCreate(ctypes.byref(gpu.events[-1]), 0)
        gpu.driver.cuEventRecord(gpu.events[-1], gpu.context)
        while len(gpu.events) > ahead:
            event = gpu.events.popleft()
            gpu.driver.cuEventSynchronize(event)
            gpu.driver.cuEventDestroy_v2(event)
