"""The Python face of the C API's steering."""

from __future__ import annotations

import ctypes
import os
import weakref
from collections.abc import Iterable
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_void_p
from typing import Generic, Literal, TypeVar

from . import _library

Setting = TypeVar("Setting", int, float)
State = Literal["steering", "nothing-fits", "lever-dead"]

_STATES: tuple[State, ...] = ("steering", "nothing-fits", "lever-dead")


class _Config(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("settings", POINTER(c_double)),
        ("setting_count", c_int),
        ("budget_w", c_double),
        ("violations", c_double),
        ("window_s", c_double),
        ("policy", c_char_p),
    )


class _Turn(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("seconds", c_double),
        ("tokens", c_double),
        ("power_w", POINTER(c_double)),
        ("readings", c_int),
        ("budget_w", c_double),
    )


def _load() -> ctypes.CDLL:
    library = ctypes.CDLL(_library.find())
    library.ws_steering_open.argtypes = [POINTER(_Config), c_char_p, c_size_t]
    library.ws_steering_open.restype = c_void_p
    library.ws_steering_report.argtypes = [c_void_p, POINTER(_Turn)]
    for name, result in ("setting", c_double), ("notice", c_char_p), ("close", None):
        function = getattr(library, f"ws_steering_{name}")
        function.argtypes, function.restype = [c_void_p], result
    return library


def _doubles(numbers: Iterable[float]) -> ctypes.Array[c_double]:
    listed = [float(number) for number in numbers]
    return (c_double * len(listed))(*listed)


class Steering(Generic[Setting]):
    """Chooses one of `settings` for each turn, to make the most tokens within a power budget.

    `violations` is the share of readings that may exceed it, and `window_s` the time over which
    power is judged. `policy` is a file from `wattshed control train`. Bad values raise ValueError.
    """

    def __init__(
        self,
        settings: Iterable[Setting],
        budget_w: float,
        *,
        violations: float = 0.01,
        window_s: float = 0,
        policy: str | os.PathLike[str] | None = None,
    ) -> None:
        offered = list(settings)
        path = None if policy is None else os.fsencode(policy)
        config = _Config(
            ctypes.sizeof(_Config),
            _doubles(offered),
            len(offered),
            budget_w,
            violations,
            window_s,
            path,
        )
        error = ctypes.create_string_buffer(512)
        self._library = _load()
        self._settings: dict[float, Setting] = {float(each): each for each in offered}
        self._handle = self._library.ws_steering_open(config, error, len(error))
        if self._handle is None:
            raise ValueError(error.value.decode(errors="replace"))
        weakref.finalize(self, self._library.ws_steering_close, self._handle).atexit = False
        self.state: State = "steering"
        self.notice = ""

    @property
    def setting(self) -> Setting:
        """For the next turn."""
        return self._settings[self._library.ws_steering_setting(self._handle)]

    def report(
        self, seconds: float, tokens: float, power_w: Iterable[float], budget_w: float | None = None
    ) -> Setting:
        """Takes what a turn at `setting` did, and gives the next one.

        `power_w` is evenly spaced readings of the job's total, and `budget_w` applies from the next
        turn on. A report that raises ValueError has changed nothing.
        """
        if budget_w is not None and not budget_w > 0:
            raise ValueError("the budget must be above 0 W")
        readings = _doubles(power_w)
        turn = _Turn(ctypes.sizeof(_Turn), seconds, tokens, readings, len(readings), budget_w or 0)
        state = self._library.ws_steering_report(self._handle, turn)
        notice = self._library.ws_steering_notice(self._handle).decode(errors="replace")
        if state < 0:
            raise ValueError(notice)
        self.state, self.notice = _STATES[state], notice
        return self.setting
