"""Each framework's job runs under `wattshed run` until it has got far enough, and then without.

Learning takes longer on a busy host, so the test says when to stop.
"""

import json
import sys
from statistics import median

from cli.harness import ROOT, Case
from frameworks.jobs import train_for
from frameworks.launching import ENV, FAILURES, WATTSHED
from frameworks.mark_log import record_ranks
from wattshed._loop import UNMARKED_STEPS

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

    def count_lighter_ranks(self, microbatches):
        """Of the steps in which one rank had much less work, those in which it had the lower clock,
        and those in which it had the higher."""
        lengths = [(self.folder / f"lengths-{rank}").read_text().split() for rank in (0, 1)]
        slower = faster = 0
        for rows in zip(self.read_steps(0), self.read_steps(1)):
            first = (int(rows[0]["step"]) + UNMARKED_STEPS) * microbatches
            work = [sum(map(int, each[first : first + microbatches])) for each in lengths]
            if min(work) < 0.75 * max(work) and all(row["core_mhz"] for row in rows):
                light, heavy = (int(rows[work.index(each)]["core_mhz"]) for each in sorted(work))
                slower += light < 0.95 * heavy
                faster += heavy < 0.95 * light
        return slower, faster

    def is_surely_saving(self):
        path = self.folder / "run/results.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        saving = json.loads(lines[-1])["saving"] if lines else None
        return bool(saving and saving["margin"] and saving["value"] > saving["margin"])

    def balance(self, name, microbatches):
        """Trains on batches of varying length until lighter ranks are slowed, and that saves."""

        def is_balanced():
            return (
                self.is_surely_saving()
                and self.count_lighter_ranks(microbatches)[0] >= ENOUGH_STEPS
            )

        self.train(name, until=is_balanced)
        slower, faster = self.count_lighter_ranks(microbatches)
        self.assertLess(faster, slower / 2)
        self.assertGreater(self.read_json("run/summary.json")["saving"]["value"], 0)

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

    def test_fsdp_with_a_prefetcher_and_the_host_two_steps_ahead(self):
        self.balance("fsdp", microbatches=1)

    def test_trls_sft_with_its_evaluations_and_checkpoints(self):
        self.balance("sft", microbatches=2)
        self.assertTrue(list(self.folder.glob("checkpoints/checkpoint-*")))
        self.assertNotIn("other", [row["kind"] for row in self.read_steps(0)])
        lengths = " ".join(path.read_text() for path in self.folder.glob("lengths-*")).split()
        tokens = self.read_json("run/summary.json")["job"]["padded_tokens"]
        self.assertEqual(tokens, 2 * sum(map(int, lengths)))

    def test_interleaved_1f1b(self):
        self.train("interleaved", until=self.is_slowed)

    def test_zero_bubble(self):
        self.train("zero-bubble", until=self.is_planned)
        self.assertEqual(self.planned_passes(), {"forward", "backward_input", "backward_weight"})

    def test_megatron(self):
        self.train("megatron", until=self.is_slowed)
