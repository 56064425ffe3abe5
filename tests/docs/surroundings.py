"""Runs one of the manual's Python examples, among the names that it takes for granted."""

import runpy
import sys

import wattshed


class ThreeTimes:
    left = 3

    def __bool__(self):
        self.left -= 1
        return self.left >= 0


GIVEN = {
    "wattshed": wattshed,
    "rank": 0,
    "ranks": 1,
    "stage": 0,
    "microbatch": 0,
    "count": 100,
    "batch": [1, 2],
    "prompts": ["one", "two"],
    "completions": [],
    "training": ThreeTimes(),
    "model": list,
    "generate": list,
    "train": list,
    "train_step": lambda group_size: (1, 100 * group_size, [200 + group_size]),
}

runpy.run_path(sys.argv[1], GIVEN)
