"""What the commands do on a GPU whose clock somebody has locked by hand."""

import json
import sys

from .harness import EXAMPLE, FOR_EVER, MEDDLE, TOP_MHZ, WATTSHED, Case, Machine

LOCK = """
import ctypes
nvml, gpu = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
nvml.nvmlInit_v2()
nvml.nvmlDeviceGetHandleByIndex_v2(1, ctypes.byref(gpu))
nvml.nvmlDeviceSetGpuLockedClocks(gpu, 210, 1350)
"""
REASON = "runs at 1350 MHz under load without being throttled (unlock it with nvidia-smi -rgc"


class LockedByHand(Case):
    def run_until_refused(self, *options):
        """Runs a job on two GPUs, of which the second is locked, until it has said so."""
        self.machine = machine = Machine(self, "--gpus=2")
        self.call(sys.executable, "-c", LOCK, env=machine.env)
        job = self.start(WATTSHED, "run", "-o", "run", *options, EXAMPLE, FOR_EVER, env=machine.env)
        self.assertTrue(any(REASON in line for line in job.stderr))
        return job

    def gpus(self):
        shown = self.call(MEDDLE, "show", env=self.machine.env).stdout
        return [json.loads(line) for line in shown.splitlines()]

    def finish(self, job):
        job.terminate()
        job.communicate(timeout=60)
        self.wait_until("only that lock is left", lambda: self.machine.clocks() == [TOP_MHZ, 1350])
        return self.read_json("run/summary.json")

    def test_run_says_why_it_saves_nothing(self):
        summary = self.finish(self.run_until_refused())
        self.assertIn(REASON, summary["obstacle"])
        self.assertIsNone(summary["saving"]["value"])
        self.assertEqual(self.gpus()[1]["setter_calls"], 1)

    def test_a_budget_keeps_its_power_limits_and_the_other_gpus_clock(self):
        job = self.run_until_refused("--budget=150W")
        self.wait_until("the other clock is lowered", lambda: self.gpus()[0]["locked_mhz"])
        self.assertEqual([gpu["limit_w"] for gpu in self.gpus()], [100, 100])
        self.assertIn(REASON, " ".join(self.finish(job)["warnings"]))
