"""Times `plan pipeline` beside HiGHS on the same relaxation, and compares their bounds."""

import csv
import json
import subprocess
import sys
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from scipy.optimize import linprog
from scipy.sparse import coo_matrix

PROFILE = Path(__file__).resolve().parents[2] / "shared/data/pipeline/gpt3-175b-a100.csv"
IDLE_W = 83.64

Point = tuple[float, float]
Op = tuple[int, str, int]


def hull(points: list[Point]) -> list[Point]:
    corners: list[Point] = []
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


def read_hulls() -> dict[tuple[int, str], list[Point]]:
    curves = defaultdict(list)
    with PROFILE.open() as file:
        for row in csv.DictReader(file):
            seconds = float(row["time"])
            point = (seconds, float(row["energy"]) - IDLE_W * seconds)
            curves[int(row["stage"]), row["instruction"]].append(point)
    return {kind: hull(points) for kind, points in curves.items()}


def solve_with_highs(ops: list[Op], deadline_s: float) -> tuple[float, float]:
    """Returns the bound, and the seconds that HiGHS took. The first variables are finish times."""
    hulls, number = read_hulls(), {op: i for i, op in enumerate(ops)}
    costs, bounds = [0.0] * len(ops), [(0.0, deadline_s)] * len(ops)
    entries, limits = [], []
    fixed_j = IDLE_W * (ops[-1][0] + 1) * deadline_s
    for i, (stage, kind, microbatch) in enumerate(ops):
        corners = hulls[stage, kind]
        fixed_j += corners[0][1]
        pieces = range(len(costs), len(costs) + len(corners) - 1)
        for (t0, e0), (t1, e1) in pairwise(corners):
            costs.append((e1 - e0) / (t1 - t0))
            bounds.append((0.0, t1 - t0))
        previous = i - 1 if i and ops[i - 1][0] == stage else None
        source = number.get((stage + (-1 if kind == "forward" else 1), kind, microbatch))
        for before in {previous, source} - {None} or {None}:
            terms = [(i, -1), *((piece, 1) for piece in pieces)]
            terms += [] if before is None else [(before, 1)]
            entries += [(value, len(limits), column) for column, value in terms]
            limits.append(-corners[0][0])
    values, rows, columns = zip(*entries)
    matrix = coo_matrix((values, (rows, columns)), (len(limits), len(costs)))
    start = time.perf_counter()
    result = linprog(costs, matrix, limits, bounds=bounds, method="highs")
    return fixed_j + result.fun, time.perf_counter() - start


def plan(binary: str, microbatches: int, *options: str) -> tuple[dict, float]:
    command = [binary, "plan", "pipeline", str(PROFILE), "--json", f"--idle-power={IDLE_W}"]
    start = time.perf_counter()
    output = subprocess.check_output([*command, f"--microbatches={microbatches}", *options])
    return json.loads(output), time.perf_counter() - start


def main(binary: str) -> None:
    if not PROFILE.exists():
        print("skipped: the measured profile is not here")
        return
    print("Measured, best of 3: the whole command, and HiGHS on the relaxation alone")
    for microbatches in (12, 96, 256):
        deadline_s = 1.005 * plan(binary, microbatches)[0]["baseline"]["time_s"]
        runs = [plan(binary, microbatches, f"--step-time={deadline_s}") for _ in range(3)]
        reply, ours_s = min(runs, key=lambda run: run[1])
        ops = [(op["stage"], op["instruction"], op["microbatch"]) for op in reply["ops"]]
        bound_j, highs_s = min(
            (solve_with_highs(ops, deadline_s) for _ in range(3)), key=lambda run: run[1]
        )
        if abs(reply["lower_bound_j"] / bound_j - 1) > 1e-6:
            sys.exit(f"the bound is {reply['lower_bound_j']} J, but HiGHS finds {bound_j} J")
        print(
            f"  8 x {microbatches:<4} {1e3 * ours_s:7.1f} ms against {1e3 * highs_s:7.1f} ms: "
            f"{highs_s / ours_s:.1f} times as fast, with the same bound"
        )


if __name__ == "__main__":
    main(sys.argv[1])
