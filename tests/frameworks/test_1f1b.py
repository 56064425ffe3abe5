"""What a real PyTorch pipeline saves, in real time. That takes a machine with time to spare."""

from concurrent.futures import ThreadPoolExecutor
from statistics import median

from .launching import TORCHRUN, TRAIN, WATTSHED, Simulated


class Saving(Simulated):
    def test_a_1f1b_job_saves_energy_and_its_losses_are_bit_for_bit_the_same(self):
        job = (*TORCHRUN, TRAIN, "--steps", 130)
        run = (WATTSHED, "run", "--slowdown", "2%", "-o", "run", "--")
        with ThreadPoolExecutor() as beside:  # both mostly wait for their own simulated GPUs
            without = beside.submit(self.simulate, *job, totals="plain.json")
            tuned, tuned_j = self.simulate(*run, *job)
        plain, plain_j = without.result()

        losses = [float(line.split()[-1]) for line in plain.stdout.splitlines()]
        self.assertEqual(len(losses), 130)
        self.assertLess(losses[-1], losses[0] / 2)
        self.assertEqual(tuned.stdout, plain.stdout)

        summary = self.read_json("run/summary.json")
        print(f"\nsimulated: {plain_j:.0f} J without, {tuned_j:.0f} J with; {summary['saving']}")
        self.assertLess(tuned_j, 0.98 * plain_j)
        self.assertGreater(summary["saving"]["value"], 0.03)
        # Medians, since a busy host can disturb any stretch of a job that runs in real time.
        planned_s, baseline_s = (
            median(float(row["time_s"]) for row in self.read_steps(rank=0) if row["kind"] == kind)
            for kind in ("plan", "baseline")
        )
        self.assertLess(planned_s / baseline_s, 1.05)
