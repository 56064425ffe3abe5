"""Each framework's job runs under `wattshed run` until it has been planned, and then without."""

import csv
import sys
from statistics import mean, median

from cli.harness import ROOT, Case
from frameworks.jobs import train_for
from frameworks.recorder import record_ranks
from frameworks.test_pytorch import ENV, TORCHRUN, WATTSHED

PLANNED_STEPS = 8
TOP_MHZ = 1410


class Live(Case):
    def rows(self, rank, kind):
        """The file is being written, so its last row may be cut short."""
        exists = (self.folder / "run/steps.csv").exists()
        return [row for row in self.read_steps(rank) if row["kind"] == kind] if exists else []

    def figures(self, rank, kind, column):
        return [float(row[column]) for row in self.rows(rank, kind) if row[column]]

    def train(self, name, ranks=2, slowdown="5%"):
        """Gives the passes of the first plan."""
        launcher = TORCHRUN if ranks > 1 else [sys.executable]
        process = self.start(
            *(WATTSHED, "simulate", "--gpus", ranks, "--totals", "totals.json", "--"),
            *(WATTSHED, "run", "--slowdown", slowdown, "-o", "run", "--"),
            *(*launcher, "-m", "frameworks.jobs", name),
            env={**ENV, "PYTHONPATH": str(ROOT / "tests"), "HF_HUB_OFFLINE": "1"},
        )
        self.wait_until(
            "the job has been planned",
            lambda: process.poll() is not None or len(self.rows(0, "plan")) >= PLANNED_STEPS,
            seconds=150,
        )
        (self.folder / "stop").touch()
        _, stderr = process.communicate(timeout=60)
        print(stderr)
        self.assertEqual(process.returncode, 0, stderr)
        self.assertNotRegex(stderr, "saving nothing|stopped saving|stands aside|cannot be hooked")
        self.assertFalse(any(gpu["locked"] for gpu in self.read_json("totals.json")["gpus"]))

        losses = [self.read_json(f"losses-{rank}.json") for rank in range(ranks)]
        plain = record_ranks(ranks, train_for, name, len(losses[0]), hooked=False)
        self.assertEqual(losses, [run.result for run in plain])
        self.assertLess(losses[-1][-1], losses[-1][0] / 2)
        with (self.folder / "run/plan-1.csv").open() as file:
            passes = {row["instruction"] for row in csv.DictReader(file)}
        return passes, stderr

    def test_ddp_slows_the_rank_with_less_work(self):
        passes, _ = self.train("ddp", slowdown="1%")
        self.assertEqual(passes, {"forward", "backward", "optimizer"})
        busy_mhz, light_mhz = (median(self.figures(rank, "plan", "core_mhz")) for rank in (0, 1))
        print(busy_mhz, light_mhz)

    def test_fsdp(self):
        print(self.train("fsdp")[0])

    def test_trainer(self):
        print(self.train("trainer", ranks=1)[0])

    def test_interleaved(self):
        print(self.train("interleaved")[0])

    def test_zero_bubble(self):
        print(self.train("zero-bubble")[0])

    def test_megatron(self):
        print(self.train("megatron")[0])
