"""`run --kernels` around the C example, in real time. tests/unit judges what it saves."""

import os
import unittest
from itertools import takewhile

from .harness import BUILD, FOR_EVER, WATTSHED, Case

EXAMPLE = BUILD / "example-kernels"
SIMULATE = (WATTSHED, "simulate", "--gpus", 1, "--model", "gddr", "--switch-time", "1ms")
# A busy machine blurs when a coarse counter steps. The C tests have the usual one.
FINE_COUNTER = ("--counter-period", "2ms")
RUN = (WATTSHED, "run", "-o", "run", "--kernels")


@unittest.skipUnless(
    (BUILD / "libwattshed-tracer.so").exists(), "no tracer without CUPTI's headers"
)
class Traced(Case):
    def count_steps_under_regions(self):
        """The steps that time the kernels count as probes, and regions follow the last of them."""
        if not (self.folder / "run/kernels-1.csv").exists():
            return 0
        latest = takewhile(lambda row: row["kind"] != "probe", reversed(self.read_steps(0)))
        return sum(row["kind"] == "plan" for row in latest)

    def test_the_example_is_traced_and_follows_a_plan_of_regions(self):
        options = ("--memory-clock", "--slowdown", "2%", "--html", "run.html")
        _, stderr = self.run_until(
            "it has run under regions",
            lambda: self.count_steps_under_regions() > 40,
            *(*SIMULATE, *FINE_COUNTER, "--totals", "totals.json", "--"),
            *(*RUN, *options, "--", EXAMPLE, FOR_EVER),
        )
        kernels = self.read_json("run/summary.json")["kernel_tuning"]

        self.assertEqual((kernels["launches"], kernels["obstacle"]), (657, None), stderr)
        self.assertGreater(kernels["passes"], kernels["departures"], stderr)
        self.assertGreater(kernels["changes"], 0, stderr)
        self.assertFalse(self.read_json("totals.json")["by_gpu"][0]["locked"])
        self.assertIn("657 launches timed", (self.folder / "run.html").read_text())

        files = ("run/kernels-1.csv", "--sequence", "run/sequence-1.txt")
        offline = self.call(WATTSHED, "plan", "kernels", *files, "--memory-clock")
        self.assertIn("657 launches", offline.stdout)

    def test_another_profiler_is_named_and_left_alone(self):
        held = ("--fault", "cuptiSubscribe,code=39")
        done = self.call(*SIMULATE, *held, "--", *RUN, "--", EXAMPLE, 40)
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
        done = self.call(*SIMULATE, "--", WATTSHED, "run", "--memory-clock", "--", "true", status=2)
        self.assertIn("needs --kernels", done.stderr)
