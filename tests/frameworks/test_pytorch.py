"""Real PyTorch pipelines on gloo, under the commands that `pip install .` put in this Python."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from cli.harness import ROOT, Case

BIN = Path(sys.executable).parent
WATTSHED = BIN / "wattshed"
TORCHRUN = (BIN / "torchrun", "--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0")
TORCHRUN += ("--local-addr", "127.0.0.1", "--nproc-per-node", 2)
ENV = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
TRAIN = ROOT / "examples/train.py"


class PyTorch(Case):
    def simulate(self, *command, gpus=2, totals="totals.json"):
        done = self.call(
            WATTSHED, "simulate", "--gpus", gpus, "--totals", totals, "--", *command, env=ENV
        )
        gpus = self.read_json(totals)["by_gpu"]
        self.assertFalse(any(gpu["locked"] for gpu in gpus))
        return done, sum(gpu["energy_j"] for gpu in gpus)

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

    def test_evaluation_forked_loaders_and_a_heavy_loss_are_seen_for_what_they_are(self):
        job = (*TORCHRUN, Path(__file__).with_name("busy_job.py"))
        done, _ = self.simulate(WATTSHED, "run", "-o", "run", "--", *job)
        self.assert_one_reason(done.stderr, "before it was learnt")
        last_stage = self.read_steps(rank=1)
        self.assertEqual([row["kind"] for row in last_stage], ["baseline"] * 3)
        for row in last_stage:
            # An evaluation, with its two losses, lies after the step's span.
            self.assertGreater(float(row["time_s"]) - float(row["span_s"]), 0.19)
            # The loss belongs to the forward pass, so the GPU's clock was sampled while it ran.
            self.assertEqual(row["core_mhz"], "1410")

    def test_without_a_gpu_the_job_finishes_and_one_message_says_so(self):
        done, _ = self.simulate(WATTSHED, "run", "--", *TORCHRUN, TRAIN, "--steps", 5, gpus=0)
        self.assertEqual(len(done.stdout.splitlines()), 5)
        self.assert_one_reason(done.stderr, "not running on an NVIDIA GPU")

    def test_two_ranks_on_one_gpu_count_it_once_and_change_nothing(self):
        job = (*TORCHRUN, TRAIN, "--steps", 8)
        done, _ = self.simulate(WATTSHED, "run", "-o", "run", "--", *job, gpus=1)
        self.assert_one_reason(done.stderr, "several ranks share")
        summary = self.read_json("run/summary.json")
        baseline = summary["baseline"]
        self.assertEqual(summary["gpus"], 1)
        self.assertLess(baseline["energy_j"]["value"] / baseline["time_s"]["value"], 420)

    def test_nvidias_own_binding_works_against_the_stand_in(self):
        script = """
import pynvml as n
n.nvmlInit()
gpu = n.nvmlDeviceGetHandleByUUID(n.nvmlDeviceGetUUID(n.nvmlDeviceGetHandleByIndex(1)))
n.nvmlDeviceSetGpuLockedClocks(gpu, 900, 900)
locked = n.nvmlDeviceGetClockInfo(gpu, n.NVML_CLOCK_SM)
n.nvmlDeviceResetGpuLockedClocks(gpu)
field, = n.nvmlDeviceGetFieldValues(gpu, [n.NVML_FI_DEV_POWER_INSTANT])
clocks = n.nvmlDeviceGetSupportedGraphicsClocks(gpu, n.nvmlDeviceGetSupportedMemoryClocks(gpu)[0])
print(n.nvmlDeviceGetCount(), n.nvmlDeviceGetName(gpu), locked, clocks[0], clocks[-1],
      n.nvmlDeviceGetPowerManagementLimitConstraints(gpu), 70000 < field.value.uiVal <= 80000,
      n.nvmlDeviceGetTotalEnergyConsumption(gpu) > 0, n.nvmlDeviceGetUtilizationRates(gpu).gpu)
n.nvmlShutdown()
"""
        done, _ = self.simulate(sys.executable, "-c", script)
        self.assertEqual(
            done.stdout, "2 Simulated A100 900 1410 210 [100000, 400000] True True 0\n"
        )
