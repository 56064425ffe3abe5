"""A real DDP job under a budget, as an ordinary user with no daemon.

How closely pauses hold a budget, and what that costs, is judged in tests/unit/test_pausing.c.
"""

import json
import sys

from cli.harness import ROOT, Case
from frameworks.launching import ENV, FAILURES, WATTSHED

MACHINE = ("unshare", "--map-user=1234", WATTSHED, "simulate", "--gpus", 2, "--no-daemon", "--")
JOB = (sys.executable, ROOT / "tests/frameworks/paused_job.py", "--ranks", 2)
JOB += ("--steps", 20, "--ahead", 2, "--spread", 0.2, "--evaluate", 40)
BUDGET_W = 450


class Pausing(Case):
    def test_a_job_that_runs_ahead_and_evaluates_keeps_its_losses_and_its_budget(self):
        alone = json.loads(self.call(*MACHINE, *JOB, env=ENV).stdout)
        run = (WATTSHED, "run", "--budget", BUDGET_W, "-o", "run", "--")
        done = self.call(*MACHINE, *run, *JOB, env=ENV)
        paused = json.loads(done.stdout)
        self.assertNotRegex(done.stderr, FAILURES)
        self.assertEqual(paused["losses"], alone["losses"])

        (first_s, first_j), *_, (last_s, last_j) = paused["totals"]
        self.assertLess((last_j - first_j) / (last_s - first_s), 1.1 * BUDGET_W)
        budget = self.read_json("run/summary.json")["budget"]
        self.assertEqual(budget["lever"], "pause")
        self.assertLess(budget["over_budget"], 0.25)
