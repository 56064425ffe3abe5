"""The C library, as include/wattshed/wattshed.h declares it."""

from __future__ import annotations

import ctypes
import os
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_void_p

PASSES = {"forward": 0, "backward": 1, "backward_input": 2, "backward_weight": 3, "optimizer": 4}

AllGather = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_size_t)


class Config(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("rank", c_int),
        ("ranks", c_int),
        ("gpu_uuid", c_char_p),
        ("workload", c_char_p),
        ("all_gather", AllGather),
        ("context", c_void_p),
    )


def load() -> ctypes.CDLL | None:
    """The library that belongs to the `wattshed run` above this process, if there is one."""
    path = os.environ.get("WATTSHED_LIBRARY")
    if not path:
        return None
    library = ctypes.CDLL(path)
    library.ws_job_open.argtypes = [POINTER(Config)]
    library.ws_job_open.restype = c_void_p
    for function, more in (
        (library.ws_job_close, []),
        (library.ws_step, [c_void_p]),
        (library.ws_pass_begin, [c_void_p, c_int, c_int, c_int]),
        (library.ws_pass_end, [c_void_p]),
    ):
        function.argtypes = [c_void_p, *more]
        function.restype = None
    return library
