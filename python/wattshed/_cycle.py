"""Tells which of a job's optimizers ends a training step.

It is the one that appeared last: the second of two that step together, a GAN's generator after any
number of turns by its critic, or that of a new model. Two things correct this. An optimizer that
steps straight after it takes its place, and if it falls silent the others take its place.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakSet

# The most turns that any one optimizer may take within a step.
MOST_TURNS = 10


class Cycle:
    def __init__(self) -> None:
        self.optimizers: WeakSet[Any] = WeakSet()
        self._closer = self._previous = 0
        self._since_backward: set[int] = set()
        self._turns: dict[int, int] = {}

    def note_backward(self) -> None:
        self._since_backward.clear()

    def ends_step(self, optimizer: Any) -> bool:
        """Call when an optimizer has stepped."""
        key = id(optimizer)
        follows_closer = self._closer in self._since_backward and key not in self._since_backward
        turns = self._turns[key] = self._turns.get(key, 0) + 1
        if follows_closer or optimizer not in self.optimizers:
            self._closer = key
            self.optimizers.add(optimizer)
        elif turns > MOST_TURNS:
            self._closer = self._previous
            self._turns.clear()
        self._previous = key
        self._since_backward.add(key)
        if key != self._closer:
            return False
        self._turns.clear()
        # The one that it follows has ended this step already.
        return not follows_closer
