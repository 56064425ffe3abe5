"""Times the whole curve of `plan pipeline --frontier` beside Perseus's planner, lowtime."""

import csv
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

import networkx
from commands import IDLE_W, PROFILE, plan, verdict
from lowtime.cost_model import ExponentialModel
from lowtime.graph_utils import add_sink_node, add_source_node
from lowtime.operation import CandidateExecutionOptions, ExecutionOption, OperationSpec
from lowtime.perseus.instruction import Backward, Forward
from lowtime.perseus.schedule import Synchronous1F1B
from lowtime.solver import PhillipsDessouky

STAGES, MICROBATCHES, POINTS = 8, 12, 100
TARGET_RATIO = 1000
UNIT_S = 0.001  # lowtime's step along the curve
PASSES = {"forward": Forward, "backward": Backward}

Point = tuple[float, float]
Profile = dict[tuple[int, type], dict[int, Point]]


def read_profile() -> Profile:
    profile: Profile = defaultdict(dict)
    with PROFILE.open() as file:
        for row in csv.DictReader(file):
            kind = int(row["stage"]), PASSES[row["instruction"]]
            profile[kind][int(row["frequency"])] = float(row["time"]), float(row["energy"])
    return profile


def fit_spec(points: dict[int, Point]) -> OperationSpec:
    options = CandidateExecutionOptions(
        [
            ExecutionOption(seconds, UNIT_S, joules - IDLE_W * (seconds // UNIT_S) * UNIT_S, mhz)
            for mhz, (seconds, joules) in points.items()
        ]
    )
    with warnings.catch_warnings(action="ignore"):  # most of its first guesses fail to fit
        return OperationSpec(options, ExponentialModel(options, search_strategy="best"))


def build_dag(profile: Profile) -> networkx.DiGraph:
    dag, number = networkx.DiGraph(source_node=0, sink_node=1), {}
    for stage in range(STAGES):
        specs = {kind: fit_spec(profile[stage, kind]) for kind in PASSES.values()}
        first = 2 + len(number)
        for node, op in enumerate(Synchronous1F1B(STAGES, MICROBATCHES, stage, specs), first):
            dag.add_node(node, op=op)
            number[stage, type(op), op.micro_batch_id] = node
        dag.add_edges_from(pairwise(range(first, 2 + len(number))))
    for (stage, kind, microbatch), node in number.items():
        if source := number.get((stage + (-1 if kind is Forward else 1), kind, microbatch)):
            dag.add_edge(source, node)
    add_source_node(dag, 0)
    add_sink_node(dag, 1)
    return dag


def cost_of(dag: networkx.DiGraph, clocks: dict[int, int], profile: Profile) -> Point:
    """A plan's time and energy by the profile itself, rather than by lowtime's fitted model."""
    finish_s, net_j = {0: 0.0}, 0.0
    for node, mhz in clocks.items():
        op = dag.nodes[node]["op"]
        seconds, joules = profile[op.stage_id, type(op)][mhz]
        finish_s[node] = max(finish_s[before] for before in dag.pred[node]) + seconds
        net_j += joules - IDLE_W * seconds
    step_s = max(finish_s.values())
    return step_s, net_j + STAGES * IDLE_W * step_s


def run_lowtime() -> tuple[list[Point], float]:
    """Only the solver's loop is timed: not the imports, the model fitting or the graph."""
    profile = read_profile()
    dag = build_dag(profile)
    ops = {node: dag.nodes[node]["op"] for node in networkx.topological_sort(dag) if node > 1}
    solver = PhillipsDessouky(dag)
    start = time.process_time()
    plans = [{node: op.assigned_knob for node, op in ops.items()} for _ in solver.run()]
    seconds = time.process_time() - start
    return [cost_of(dag, clocks, profile) for clocks in plans], seconds


def run_wattshed(binary: str) -> tuple[list[Point], float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "curve.csv"
        options = [f"--microbatches={MICROBATCHES}", f"--frontier={path}", f"--points={POINTS}"]
        seconds = plan(binary, PROFILE, *options).cpu_s
        with path.open() as file:
            rows = list(csv.DictReader(file))
    return [(float(row["time_s"]), float(row["energy_j"])) for row in rows], seconds


def main(binary: str) -> None:
    if not PROFILE.exists():
        print("skipped: the measured profile is not here")
        return
    theirs, theirs_s = run_lowtime()
    ours, ours_s = min((run_wattshed(binary) for _ in range(5)), key=lambda run: run[1])
    print(f"Measured CPU time: a curve of {STAGES} x {MICROBATCHES}; lowtime {version('lowtime')}")
    print(f"  the whole command, best of 5 {1e3 * ours_s:9.1f} ms for {len(ours)} points")
    print(f"  lowtime's solver alone, once {1e3 * theirs_s:9.1f} ms for {len(theirs)} points")
    ratio = theirs_s / ours_s
    print(
        f"  {ratio:.0f} times as fast ({verdict(ratio, TARGET_RATIO)}), and "
        f"{ratio * len(ours) / len(theirs):.0f} times for each point"
    )
    excess = [
        min(rivals) / joules - 1
        for seconds, joules in ours
        if (rivals := [e for t, e in theirs if t <= seconds])
    ]
    print(
        f"Predicted: within the times of {len(excess)} of our points, lowtime's best plans use "
        f"{100 * min(excess):+.2f}% to {100 * max(excess):+.2f}% energy"
    )


if __name__ == "__main__":
    main(sys.argv[1])
