"""The C library, as include/wattshed/wattshed.h declares it."""

from __future__ import annotations

import ctypes
import os
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_double, c_int, c_size_t, c_void_p
from pathlib import Path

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


class Batch(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("concurrency", c_int),
        ("granule", c_int),
        ("group_size", c_int),
        ("completion_length", c_int),
        ("last_concurrency", c_int),
        ("served", c_int),
    )


def find() -> str:
    """The library for what needs no `wattshed` above it: the package's own, where it has one."""
    name, package = "libwattshed.so.1", Path(__file__).absolute().parent
    for own in package / "_native" / name, package.parent.parent / name:  # by pip, or by CMake
        if own.exists():
            return str(own)
    return os.environ.get("WATTSHED_LIBRARY") or name


def load() -> ctypes.CDLL | None:
    """The library that belongs to the `wattshed run` or `measure` above this process, if any."""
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


def load_for_notes() -> ctypes.CDLL:
    """The same under a recorder, whose library is sure to have these functions."""
    library = ctypes.CDLL(os.environ["WATTSHED_LIBRARY"])
    library.ws_phase_begin.argtypes = [c_void_p, c_char_p]
    library.ws_phase_end.argtypes = [c_void_p]
    library.ws_tokens.argtypes = [c_void_p, c_double]
    library.ws_label.argtypes = [c_char_p, c_char_p]
    library.ws_batch_begin.argtypes = [POINTER(Batch)]
    for name in "ws_phase_begin", "ws_phase_end", "ws_tokens", "ws_label", "ws_batch_begin":
        getattr(library, name).restype = None
    library.ws_joules_per_token.restype = c_double
    return library
