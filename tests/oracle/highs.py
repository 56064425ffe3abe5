"""The planner's relaxation as a linear programme for HiGHS. It shares no code with the planner."""

import csv
import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from scipy.optimize import linprog
from scipy.sparse import coo_matrix


@dataclass
class Solution:
    bound_j: float
    cpu_s: float  # of HiGHS alone


def hull(points):
    corners = []
    for t, e in sorted(points):
        if corners and e >= corners[-1][1]:
            continue
        while len(corners) > 1:
            (t0, e0), (t1, e1) = corners[-2:]
            if (e1 - e0) * (t - t0) < (e - e0) * (t1 - t0):
                break
            corners.pop()
        corners.append((t, e))
    return corners


def read_hulls(profile, idle_w):
    curves = defaultdict(list)
    with profile.open() as file:
        for row in csv.DictReader(file):
            seconds = float(row["time"])
            point = (seconds, float(row["energy"]) - idle_w * seconds)
            curves[int(row["stage"]), row["instruction"]].append(point)
    return {kind: hull(points) for kind, points in curves.items()}


def inputs_of(stage, instruction, microbatch):
    """Those of them that the schedule has."""
    if instruction == "forward":
        return [(stage - 1, "forward", microbatch)]
    if instruction == "backward_weight":
        return [(stage, "backward_input", microbatch)]
    return [(stage + 1, kind, microbatch) for kind in ("backward", "backward_input")]


def solve(profile, ops, idle_w, deadline_s, *, held=True, transfer_s=0.0):
    """The least energy for `ops`, as `plan pipeline --json` lists them.

    The variables are each operation's finish, the step's end, and the time that each operation
    spends on each segment of its hull.
    """
    hulls = read_hulls(profile, idle_w)
    names = [(op["stage"], op["instruction"], op["microbatch"]) for op in ops]
    ranks = [op["rank"] for op in ops]
    number, end = {name: i for i, name in enumerate(names)}, len(ops)
    costs = [0.0] * end + [idle_w * len(set(ranks))]
    bounds = [(0.0, deadline_s)] * end + [(deadline_s if held else 0.0, deadline_s)]
    entries, limits, fixed_j = [], [], 0.0

    def require(terms, at_most):
        entries.extend((value, len(limits), column) for column, value in terms)
        limits.append(at_most)

    for i, name in enumerate(names):
        corners = hulls[name[:2]]
        fastest_s, fastest_j = corners[0]
        fixed_j += fastest_j
        less_start = [(i, -1)]
        for (t0, e0), (t1, e1) in pairwise(corners):
            less_start.append((len(costs), 1))
            costs.append((e1 - e0) / (t1 - t0))
            bounds.append((0.0, t1 - t0))

        if i and ranks[i - 1] == ranks[i]:
            require([*less_start, (i - 1, 1)], -fastest_s)
        else:
            require(less_start, -fastest_s)
        for source in map(number.get, inputs_of(*name)):
            if source is not None and ranks[source] != ranks[i]:
                require([*less_start, (source, 1)], -fastest_s - transfer_s)
        if ranks[i + 1 : i + 2] != [ranks[i]]:
            require([(i, 1), (end, -1)], 0.0)

    values, rows, columns = zip(*entries)
    matrix = coo_matrix((values, (rows, columns)), (len(limits), len(costs)))
    start = time.process_time()
    result = linprog(costs, matrix, limits, bounds=bounds, method="highs")
    return Solution(fixed_j + result.fun, time.process_time() - start)
