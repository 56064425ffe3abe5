"""The Python binding of the C API for steering."""

from __future__ import annotations

import ctypes
import os
import weakref
from collections.abc import Iterable
from ctypes import c_double
from typing import Generic, Literal, TypeVar

from . import _library

Setting = TypeVar("Setting", int, float)
State = Literal["ok", "nothing-fits", "lever-dead"]

_STATES: tuple[State, ...] = ("ok", "nothing-fits", "lever-dead")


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
        config = _library.SteeringConfig(
            ctypes.sizeof(_library.SteeringConfig),
            _doubles(offered),
            len(offered),
            budget_w,
            violations,
            window_s,
            path,
        )
        error = ctypes.create_string_buffer(512)
        self._library = _library.load(_library.find())
        self._settings: dict[float, Setting] = {float(each): each for each in offered}
        self._handle = self._library.ws_steering_open(config, error, len(error))
        if self._handle is None:
            raise ValueError(error.value.decode(errors="replace"))
        weakref.finalize(self, self._library.ws_steering_close, self._handle).atexit = False

    @property
    def setting(self) -> Setting:
        """The setting for the next turn."""
        return self._settings[self._library.ws_steering_setting(self._handle)]

    @property
    def notice(self) -> str:
        """The latest report's state in words, or "" if that is "ok"."""
        return str(self._library.ws_steering_notice(self._handle).decode(errors="replace"))

    def report(
        self,
        seconds: float,
        tokens: float,
        power_w: Iterable[float],
        *,
        budget_w: float | None = None,
    ) -> State:
        """Takes what a turn at `setting` did, and chooses the next one.

        `power_w` is evenly spaced readings of the job's total, and `budget_w` applies from the next
        turn on. A report that raises ValueError has changed nothing but `notice`.
        """
        if budget_w is not None and not budget_w > 0:
            raise ValueError("the budget must be above 0 W")
        readings = _doubles(power_w)
        turn = _library.Turn(
            ctypes.sizeof(_library.Turn), seconds, tokens, readings, len(readings), budget_w or 0
        )
        state: int = self._library.ws_steering_report(self._handle, turn)
        if state < 0:
            raise ValueError(self.notice)
        return _STATES[state]
