"""Made-up fleets, and their best split as HiGHS finds it. It shares no code with the allocator."""

import math
import time
from dataclasses import dataclass, field
from itertools import pairwise

from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_matrix


@dataclass
class Job:
    gpus: int
    points: list  # of power and throughput, by rising power
    weight: float = 1
    floor: float = 0
    limits: tuple = ()  # its rack and its row


@dataclass
class Fleet:
    jobs: list
    budget_w: float
    limits_w: dict = field(default_factory=dict)

    def write(self, folder):
        """Returns the arguments of `fleet allocate`."""
        rows = ["job,gpus,power,throughput,weight,floor,rack,row"]
        for i, job in enumerate(self.jobs):
            terms = ",".join([f"{job.weight},{100 * job.floor:g}%", *job.limits])
            rows += [f"job{i},{job.gpus},{w},{rate},{terms}" for w, rate in job.points]
        (folder / "curves.csv").write_text("\n".join(rows))
        rows = ["name,power", *(f"{name},{w}" for name, w in self.limits_w.items())]
        (folder / "limits.csv").write_text("\n".join(rows))
        limits = [f"--limits={folder / 'limits.csv'}"] if self.limits_w else []
        return [folder / "curves.csv", f"--budget={self.budget_w}", *limits]


def bent(dice, share):
    """Like a job under a power limit, with enough noise for a hollow or two."""
    return (1.05 - math.exp(-0.3 - 3 * share)) * dice.uniform(0.96, 1.04)


def s_shaped(dice, share):
    return 1 / (1 + math.exp(5 - 10 * share)) * dice.uniform(0.995, 1.005)


def lawless(dice, share):
    return dice.random() + share


def draw(dice, count, shape, sizes=(1, 2, 4, 8, 16, 29), rack_jobs=0, row_racks=4):
    """With `rack_jobs`, there are weights, floors, racks and rows too."""
    fleet = Fleet([], 0)
    for i in range(count):
        gpus = sizes[i % len(sizes)]
        points = [(gpus * (100 + 60 * k), round(shape(dice, k / 5), 5)) for k in range(6)]
        job = Job(gpus, points)
        if rack_jobs:
            job.weight, job.floor = dice.choice((1, 1, 2, 3)), dice.choice((0, 0, 0, 0.3))
            job.limits = (f"rack{i // rack_jobs}", f"row{i // rack_jobs // row_racks}")
        for name, gpu_w in zip(job.limits, (dice.uniform(250, 330), dice.uniform(240, 300))):
            fleet.limits_w[name] = fleet.limits_w.get(name, 0) + round(gpus * gpu_w)
        fleet.jobs.append(job)
    least_w = 230 if rack_jobs else 120
    fleet.budget_w = round(dice.uniform(least_w, 300) * sum(job.gpus for job in fleet.jobs))
    return fleet


@dataclass
class Solution:
    kept: float  # by weight
    cpu_s: float  # of HiGHS alone


def solve(fleet, relaxed=False):
    """Each stretch of a curve fills only once the one before is full. Relaxed, this is a bound."""
    worth = sum(job.weight * job.gpus for job in fleet.jobs)
    room = {None: fleet.budget_w, **fleet.limits_w}
    rows = {name: [] for name in room}
    gains, whole, others, base = [], [], [], 0
    for job in fleet.jobs:
        best, (least_w, slowest) = max(rate for _, rate in job.points), job.points[0]
        scale, floor = job.weight * job.gpus / best, []
        base += scale * slowest
        for name in (None, *job.limits):
            room[name] -= least_w
        for k, ((w0, r0), (w1, r1)) in enumerate(pairwise(job.points)):
            if k:
                gate = len(gains)
                others += [([(gate, 1), (gate - 1, -1)], 0), ([(gate + 1, 1), (gate, -1)], 0)]
                gains.append(0)
                whole.append(1)
            for name in (None, *job.limits):
                rows[name].append((len(gains), w1 - w0))
            floor.append((len(gains), r0 - r1))
            gains.append(scale * (r1 - r0))
            whole.append(0)
        others.append((floor, slowest - job.floor * best))

    constraints = [(rows[name], room[name]) for name in room] + others
    cells = [(v, i, column) for i, (row, _) in enumerate(constraints) for column, v in row]
    values, *places = zip(*cells)
    matrix = coo_matrix((values, places), (len(constraints), len(gains)))
    began_s = time.process_time()
    found = milp(
        [-gain for gain in gains],
        integrality=0 if relaxed else whole,
        bounds=Bounds(0, 1),
        constraints=LinearConstraint(matrix, ub=[most for _, most in constraints]),
        options={"mip_rel_gap": 1e-7, "presolve": not relaxed},
    )
    return Solution((base - found.fun) / worth, time.process_time() - began_s)
