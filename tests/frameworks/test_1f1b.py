"""The example PyTorch pipeline under `run`. What it saves is in tests/unit/test_saving.c."""

from cli.harness import FOR_EVER, Case

from .launching import ENV, TORCHRUN, TRAIN, WATTSHED

MIN_STEPS = 130  # by which the loss has halved


class Example(Case):
    def test_a_1f1b_job_follows_a_plan_and_its_losses_are_bit_for_bit_the_same(self):
        stdout, stderr = self.run_until(
            "a plan has lowered the first stage's clocks",
            lambda: self.count_lowered(0, "plan") >= 10,
            *(WATTSHED, "simulate", "--gpus", 2, "--totals", "totals.json", "--"),
            *(WATTSHED, "run", "--slowdown", "5%", "-o", "run", "--"),
            *(*TORCHRUN, TRAIN, "--steps", FOR_EVER),
            env=ENV,
        )
        summary = self.read_json("run/summary.json")
        self.assertIsNone(summary["obstacle"], stderr)
        self.assertFalse(any(gpu["locked"] for gpu in self.read_json("totals.json")["by_gpu"]))

        tuned = stdout.split("\n")[:-1]
        self.assertGreaterEqual(len(tuned), len(self.read_steps(0)))
        steps = max(len(tuned), MIN_STEPS)
        plain = self.call(*TORCHRUN, TRAIN, "--steps", steps, env=ENV).stdout.splitlines()
        self.assertEqual(tuned, plain[: len(tuned)])

        losses = [float(line.split()[-1]) for line in plain]
        self.assertEqual(len(losses), steps)
        self.assertLess(losses[-1], losses[0] / 2)
