"""Real PyTorch pipelines on gloo."""

import sys
from pathlib import Path

from cli.harness import Case

from .launching import ENV, TORCHRUN, TRAIN, WATTSHED


class PyTorch(Case):
    def simulate(self, *command, gpus=2):
        simulate = (WATTSHED, "simulate", "--gpus", gpus, "--totals", "totals.json", "--")
        done = self.call(*simulate, *command, env=ENV)
        self.assertFalse(any(gpu["locked"] for gpu in self.read_json("totals.json")["by_gpu"]))
        return done

    def test_evaluation_forked_loaders_and_a_heavy_loss_are_each_accounted_correctly(self):
        job = (*TORCHRUN, Path(__file__).with_name("busy_job.py"))
        done = self.simulate(WATTSHED, "run", "-o", "run", "--", *job)
        self.assert_one_reason(done.stderr, "before it was learnt")
        last_stage = self.read_steps(rank=1)
        self.assertEqual([row["kind"] for row in last_stage], ["baseline"] * 3)
        for row in last_stage:
            # An evaluation, with its two losses, lies after the step's span.
            self.assertGreater(float(row["time_s"]) - float(row["span_s"]), 0.19)
            # The loss belongs to the forward pass, so the GPU's clock was sampled while it ran.
            self.assertEqual(row["core_mhz"], "1410")

    def test_without_a_gpu_the_job_finishes_and_one_message_says_so(self):
        done = self.simulate(WATTSHED, "run", "--", *TORCHRUN, TRAIN, "--steps", 5, gpus=0)
        self.assertEqual(len(done.stdout.splitlines()), 5)
        self.assert_one_reason(done.stderr, "not running on an NVIDIA GPU")

    def test_two_ranks_on_one_gpu_count_it_once_and_change_nothing(self):
        job = (*TORCHRUN, TRAIN, "--steps", 8)
        done = self.simulate(WATTSHED, "run", "-o", "run", "--", *job, gpus=1)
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
        done = self.simulate(sys.executable, "-c", script)
        self.assertEqual(
            done.stdout, "2 Simulated A100 900 1410 210 [100000, 400000] True True 0\n"
        )
