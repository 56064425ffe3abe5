"""Each framework's job runs under `wattshed run` until it has got far enough, and then without.

Learning takes longer on a busy host, so the test says when to stop.
"""

import sys
from statistics import median

from cli.harness import ROOT, Case
from frameworks.jobs import train_for
from frameworks.launching import ENV, FAILURES, WATTSHED
from frameworks.mark_log import record_ranks

ENOUGH_STEPS = 5


class Live(Case):
    def clocks(self, rank, *kinds):
        """The clock of each step so far that is of one of these kinds."""
        rows = self.read_steps(rank)
        return [float(row["core_mhz"]) for row in rows if row["kind"] in kinds and row["core_mhz"]]

    def is_slowed(self):
        return self.count_lowered(0, "probe", "plan") >= ENOUGH_STEPS

    def is_planned(self):
        has_plan = (self.folder / "run/plan-1.csv").exists()
        return has_plan and len(self.clocks(0, "plan")) >= ENOUGH_STEPS

    def is_second_rank_slower(self):
        bound_mhz = 0.85 * median(self.clocks(0, "plan") or [0])
        return sum(mhz < bound_mhz for mhz in self.clocks(1, "paced")) >= ENOUGH_STEPS

    def planned_passes(self):
        return {row["instruction"] for row in self.read_rows("run/plan-1.csv")}

    def train(self, name, until, ranks=2):
        """Checks that the job gets that far, with the same losses bit for bit."""
        process = self.start(
            *(WATTSHED, "simulate", "--gpus", ranks, "--totals", "totals.json", "--"),
            *(WATTSHED, "run", "--slowdown", "5%", "-o", "run", "--"),
            *(sys.executable, "-m", "frameworks.jobs", name, ranks),
            env={**ENV, "PYTHONPATH": str(ROOT / "tests"), "HF_HUB_OFFLINE": "1"},
        )
        self.await_progress(process, "it is far enough", until)
        (self.folder / "stop").touch()
        _, stderr = process.communicate(timeout=60)
        self.assertEqual(process.returncode, 0, stderr)
        self.assertNotRegex(stderr, FAILURES)
        self.assertFalse(any(gpu["locked"] for gpu in self.read_json("totals.json")["by_gpu"]))

        losses = [self.read_json(f"losses-{rank}.json") for rank in range(ranks)]
        plain = record_ranks(ranks, train_for, name, len(losses[0]), hooked=False)
        self.assertEqual(losses, [run.result for run in plain])
        self.assertLess(losses[-1][-1], 0.75 * losses[-1][0])

    def test_ddp_slows_the_rank_with_less_work(self):
        self.train("ddp", until=self.is_second_rank_slower)
        self.assertEqual(self.planned_passes(), {"forward", "backward", "optimizer"})

    def test_fsdp(self):
        self.train("fsdp", until=self.is_slowed)

    def test_the_trainer_with_its_evaluations_and_checkpoints(self):
        self.train("trainer", until=self.is_slowed, ranks=1)
        self.assertTrue(list(self.folder.glob("checkpoints/checkpoint-*")))
        self.assertNotIn("other", [row["kind"] for row in self.read_steps(0)])
        tokens = self.read_json("run/summary.json")["job"]["tokens"]
        self.assertEqual(tokens, len(self.read_json("losses-0.json")) * 2 * 2 * 8)

    def test_interleaved_1f1b(self):
        self.train("interleaved", until=self.is_slowed)

    def test_zero_bubble(self):
        self.train("zero-bubble", until=self.is_planned)
        self.assertEqual(self.planned_passes(), {"forward", "backward_input", "backward_weight"})

    def test_megatron(self):
        self.train("megatron", until=self.is_slowed)
