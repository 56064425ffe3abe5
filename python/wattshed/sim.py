"""Lets a script that computes on the CPU spend time on a GPU of `wattshed simulate`."""

from __future__ import annotations

import ctypes
import functools
import os
import uuid
from typing import Literal

__all__ = ["charge"]

_WORK = {"forward": 0, "backward": 1, "optimizer": 2}


class _Gpu:
    """The simulated GPU of this process's LOCAL_RANK, as a provider."""

    def __init__(self, driver: ctypes.CDLL, device: int) -> None:
        raw = ctypes.create_string_buffer(16)
        self.driver = driver
        self.context = ctypes.c_void_p()
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(self.context), device)
        driver.cuDeviceGetUuid_v2(raw, device)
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
    return _Gpu(driver, int(os.environ.get("LOCAL_RANK", "0")) % count.value)


def charge(
    work: Literal["forward", "backward", "optimizer"], seconds: float, load: float = 1
) -> None:
    """Runs work that takes `seconds` at the highest clock, and waits for it.

    `load` is how much of the GPU it fills, which scales the power that it adds to idle.
    Without a simulated GPU it returns at once.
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
    gpu.driver.cuStreamSynchronize(gpu.context)
