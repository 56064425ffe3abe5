"""The lower bounds of `plan pipeline`, against HiGHS."""

import json
from itertools import product

from cli.harness import WATTSHED, Case
from cli.profiles import IDLE_W, write_profile

from . import highs

FILES = {
    "zero-bubble": """
        0F0,0F1,0F2,0I0,0W0,0F3,0I1,0W1,0I2,0W2,0I3,0W3
        1F0,1F1,1I0,1F2,1I1,1W0,1F3,1I2,1W1,1I3,1W2,1W3
        2F0,2I0,2F1,2I1,2F2,2I2,2W0,2F3,2I3,2W1,2W2,2W3""",
    "v": """
        0F0,0F1,0F2,3F0,3I0,3W0,3F1,(3F2;3B1)OVERLAP_F_B,0B0,3B2,0I1,0W1,0I2,0W2
        1F0,2F0,1F1,2F1,2B0,1F2,(2F2;1B0)OVERLAP_F_B,2B1,1B1,2I2,1I2,2W2,1W2""",
}
SCHEDULES = [("1f1b", 6, 16), ("gpipe", 4, 6), ("interleaved", 8, 12)]
SCHEDULES += [("zero-bubble", 3, 4), ("v", 4, 3)]


class Bounds(Case):
    def plan(self, *options):
        command = (WATTSHED, "plan", "pipeline", "profile.csv", "--json", *options)
        return json.loads(self.call(*command).stdout)

    def compare(self, job, baseline_s, percent, held, transfer_s=0.0):
        deadline_s = baseline_s * (1 + percent / 100)
        reply = self.plan(*job, f"--step-time={deadline_s}" if held else f"--slowdown={percent}%")
        profile = self.folder / "profile.csv"
        bound_j = highs.solve(
            profile, reply["ops"], IDLE_W, deadline_s, held=held, transfer_s=transfer_s
        ).bound_j
        self.assertAlmostEqual(reply["lower_bound_j"] / bound_j, 1, delta=1e-6)
        self.assertTrue(1 - 1e-6 < reply["plan"]["energy_j"] / bound_j < 1.015)

    def test_bounds_agree_for_every_kind_of_schedule(self):
        profile = self.folder / "profile.csv"
        for name, rows in FILES.items():
            (self.folder / name).write_text(rows)

        for (name, stages, microbatches), seed in product(SCHEDULES, range(3)):
            transfer_s = 0.002 * seed
            write_profile(profile, stages, seed=seed, transfer_s=transfer_s)
            job = ("--schedule", name, "--microbatches", microbatches)
            baseline_s = self.plan(*job)["baseline"]["time_s"]

            for percent, held in product((0.01, 0.5, 5, 40), (False, True)):
                with self.subTest(schedule=name, seed=seed, percent=percent, held=held):
                    self.compare(job, baseline_s, percent, held, transfer_s)

    def test_bounds_agree_for_steps_that_are_solved_in_segments(self):
        write_profile(self.folder / "profile.csv", 3)
        for name, percent, held in (("1f1b", 0.5, False), ("gpipe", 5, True)):
            with self.subTest(schedule=name):
                job = ("--schedule", name, "--microbatches", 300)
                self.compare(job, self.plan(*job)["baseline"]["time_s"], percent, held)
