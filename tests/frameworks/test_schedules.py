"""Plans for the schedules that the installed PyTorch builds and dumps."""

import json
import sys
from itertools import product
from pathlib import Path

import torch
from torch import distributed
from torch.distributed.pipelining import PipelineStage, schedules
from torch.testing._internal.distributed.fake_pg import FakeStore

from cli.harness import Case
from cli.profiles import IDLE_W, write_profile

WATTSHED = Path(sys.executable).parent / "wattshed"
PASSES = {"F": "forward", "B": "backward", "I": "backward_input", "W": "backward_weight"}
V_SHAPED = (schedules.ScheduleZBVZeroBubble, schedules.ScheduleDualPipeV)
KINDS = (
    schedules.ScheduleInterleaved1F1B,
    schedules.ScheduleLoopedBFS,
    schedules.ScheduleInterleavedZeroBubble,
    *V_SHAPED,
)


def build(kind, ranks, microbatches, stages_per_rank=2):
    """Rank 0's schedule, which holds the order of every rank."""
    stages = ranks * stages_per_rank
    own = (0, stages - 1) if kind in V_SHAPED else range(0, stages, ranks)
    distributed.init_process_group("fake", rank=0, world_size=ranks, store=FakeStore())
    try:
        parts = [PipelineStage(torch.nn.Linear(1, 1), i, stages, torch.device("cpu")) for i in own]
        return kind(parts, microbatches, loss_fn=torch.nn.MSELoss())
    finally:
        distributed.destroy_process_group()


def passes_of(schedule):
    """From PyTorch's own objects, rather than from its file."""
    return [
        (rank, action.stage_index, PASSES[letter], action.microbatch_index)
        for rank, row in sorted(schedule.pipeline_order.items())
        for cell in filter(None, row)
        for action in cell.sub_actions or [cell]
        if (letter := action.computation_type.value) in PASSES
    ]


def listed(reply):
    return [(op["rank"], op["stage"], op["instruction"], op["microbatch"]) for op in reply["ops"]]


def replay(reply, points):
    """A plan's time and energy. Activations flow up the stages, and gradients down."""
    stages = 1 + max(op["stage"] for op in reply["ops"])
    queues = [[] for _ in range(1 + reply["ops"][-1]["rank"])]
    for op in reversed(reply["ops"]):
        queues[op["rank"]].append(op)
    free_s, sent_s, net_j = [0.0] * len(queues), {}, 0.0

    while any(queues):
        for rank, queue in enumerate(queues):
            if not queue:
                continue
            stage, instruction, microbatch = (
                queue[-1][key] for key in ("stage", "instruction", "microbatch")
            )
            onward = {"forward": 1, "backward_weight": 0}.get(instruction, -1)
            waits = onward and 0 <= stage - onward < stages
            ready_s = sent_s.get((stage - onward, onward, microbatch)) if waits else 0.0
            if ready_s is not None:
                seconds, joules = points[stage, instruction, queue.pop()["core_mhz"]]
                free_s[rank] = max(free_s[rank], ready_s) + seconds
                sent_s[stage, onward, microbatch] = free_s[rank]
                net_j += joules - IDLE_W * seconds
    return max(free_s), net_j + IDLE_W * len(queues) * max(free_s)


class Schedules(Case):
    def json(self, *words):
        return json.loads(self.call(WATTSHED, *words, "--json").stdout)

    def test_every_dump_is_planned_as_pytorch_would_run_it(self):
        for kind, (ranks, microbatches) in product(KINDS, ((2, 4), (4, 8), (3, 12))):
            points = write_profile(self.folder / "profile.csv", 2 * ranks, seed=ranks)
            schedule = build(kind, ranks, microbatches)

            for form in ("compute_only", "compute_comms"):
                with self.subTest(kind=kind.__name__, ranks=ranks, form=form):
                    schedule._dump_csv(self.folder / "schedule.csv", format=form)
                    reply = self.json(
                        "plan",
                        "pipeline",
                        "profile.csv",
                        "--schedule=schedule.csv",
                        "-o",
                        "plan.csv",
                    )
                    plan, baseline = reply["plan"], reply["baseline"]
                    self.assertEqual(listed(reply), passes_of(schedule))

                    time_s, energy_j = replay(reply, points)
                    self.assertAlmostEqual(plan["time_s"], time_s, places=8)
                    self.assertAlmostEqual(plan["energy_j"], energy_j, places=5)
                    self.assertLessEqual(time_s, 1.005000001 * baseline["time_s"])
                    self.assertLess(energy_j, 0.98 * baseline["energy_j"])
                    self.assertLess(energy_j, 1.01 * reply["lower_bound_j"])

                    predicted = self.json("predict", "profile.csv", "plan.csv")
                    self.assertEqual({key: predicted[key] for key in plan}, plan)

    def test_the_built_in_interleaving_is_pytorchs(self):
        for ranks, microbatches, each in ((2, 4, 2), (4, 3, 2), (4, 10, 2), (4, 16, 3), (3, 6, 4)):
            with self.subTest(ranks=ranks, microbatches=microbatches, stages_per_rank=each):
                write_profile(self.folder / "profile.csv", ranks * each)
                options = (f"--microbatches={microbatches}", f"--stages-per-rank={each}")
                reply = self.json(
                    "plan", "pipeline", "profile.csv", "--schedule=interleaved", *options
                )
                schedule = build(schedules.ScheduleInterleaved1F1B, ranks, microbatches, each)
                self.assertEqual(listed(reply), passes_of(schedule))
