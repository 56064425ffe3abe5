"""`run --kernels` around the C example, in real time."""

import os
import re
import unittest

from .harness import BUILD, WATTSHED, Case

EXAMPLE = BUILD / "example-kernels"
SIMULATE = (WATTSHED, "simulate", "--gpus", 1, "--model", "gddr", "--switch-time", "1ms")
# A busy machine blurs when a coarse counter steps. The C tests have the usual one.
FINE_COUNTER = ("--counter-period", "2ms")
RUN = (WATTSHED, "run", "-o", "run", "--kernels")
STEPS, FEW_STEPS = 240, 40


def step_energy(output):
    return float(re.search(r"and (\S+) J each", output)[1])


@unittest.skipUnless(
    (BUILD / "libwattshed-tracer.so").exists(), "no tracer without CUPTI's headers"
)
class Traced(Case):
    def test_the_example_is_traced_planned_and_saves_what_was_predicted(self):
        plain = self.start(*SIMULATE, "--", EXAMPLE, STEPS)
        options = ("--memory-clock", "--slowdown", "2%", "--html", "run.html")
        done = self.call(
            *SIMULATE,
            *FINE_COUNTER,
            "--totals",
            "totals.json",
            "--",
            *RUN,
            *options,
            "--",
            EXAMPLE,
            STEPS,
        )
        saving = 1 - step_energy(done.stdout) / step_energy(plain.communicate(timeout=60)[0])
        kernels = self.read_json("run/summary.json")["kernel_tuning"]

        self.assertEqual((kernels["launches"], kernels["obstacle"]), (657, None), done.stderr)
        self.assertGreater(kernels["passes"] - kernels["departures"], 40, done.stderr)
        self.assertAlmostEqual(kernels["predicted_saving"], saving, delta=0.01, msg=done.stderr)
        self.assertFalse(self.read_json("totals.json")["by_gpu"][0]["locked"])
        self.assertIn("657 launches timed", (self.folder / "run.html").read_text())

        files = ("run/kernels-1.csv", "--sequence", "run/sequence-1.txt")
        offline = self.call(WATTSHED, "plan", "kernels", *files, "--memory-clock")
        self.assertIn("657 launches", offline.stdout)

    def test_another_profiler_is_named_and_left_alone(self):
        held = ("--fault", "cuptiSubscribe,code=39")
        done = self.call(*SIMULATE, *held, "--", *RUN, "--", EXAMPLE, FEW_STEPS)
        self.assertEqual(done.stderr.count("warning: carrying on without --kernels"), 1)
        obstacle = self.read_json("run/summary.json")["kernel_tuning"]["obstacle"]
        self.assertEqual(obstacle, "another profiler holds CUPTI")


class Refusing(Case):
    def test_a_library_that_is_injected_already_stays(self):
        injected = {**os.environ, "CUDA_INJECTION64_PATH": "theirs.so"}
        done = self.call(
            *SIMULATE, "--", *RUN, "--", "printenv", "CUDA_INJECTION64_PATH", env=injected
        )
        self.assertEqual(done.stdout, "theirs.so\n")
        self.assertIn("another profiler has set CUDA_INJECTION64_PATH", done.stderr)

    def test_options_that_do_not_go_together(self):
        for options, reason in [
            (("--memory-clock",), "needs --kernels"),
            (("--kernels", "--budget", "500"), "does not go with a budget"),
        ]:
            done = self.call(*SIMULATE, "--", WATTSHED, "run", *options, "--", "true", status=2)
            self.assertIn(reason, done.stderr)
