"""`run --ramp`, with real processes and the real daemon.

How closely a ramp is held, and what that costs, is judged in tests/unit/test_ramp.c.
"""

import json
import sys
from itertools import pairwise

from .harness import WATTSHED, Case
from .test_budget import ENV, ORDINARY_USER

# It trains until its limit is lifted, then stops for a checkpoint, and trains until it is again.
TRAINER = """
import csv, time, wattshed
from wattshed import sim

def is_free():
    rows = list(csv.DictReader(open("run/ramp.csv").read().split("\\n")[:-1]))[-10:]
    return rows and all(row["held"] == "0" and int(row["power_w"]) > 500 for row in rows)

job = wattshed.Job(0, 1)
for checkpoint_s in 3, 0:
    began_s = time.monotonic()
    while time.monotonic() < began_s + 3 or not is_free():
        job.step()
        sim.charge("backward", 0.1, wait=False)
        sim.synchronize(ahead=2)
    sim.synchronize()
    time.sleep(checkpoint_s)
"""

H100 = (WATTSHED, "simulate", "--model", "h100", "--gpus", 1, "--totals", "totals.json")


class Ramp(Case):
    def train(self, *options, machine=()):
        run = (WATTSHED, "run", "--ramp", "12kW/min", *options, "-o", "run", "--html", "run.html")
        done = self.call(*H100, *machine, "--", *run, "--", sys.executable, "-c", TRAINER, env=ENV)
        self.assertEqual(self.read_json("totals.json")["by_gpu"][0]["limit_w"], 700)
        return done.stderr, self.read_json("run/summary.json")

    def test_power_climbs_and_falls_in_steps_and_the_summary_compares_it(self):
        text, summary = self.train("--filler")
        ramp = summary["ramp"]
        self.assertEqual((ramp["rate_w_per_s"], ramp["window_s"]), (200, 1))
        self.assertFalse({"budget", "saving"} & set(summary))
        self.assertLess(ramp["rise_w"], 0.8 * ramp["unsmoothed"]["rise_w"])
        self.assertGreater(ramp["filler_j"], 0)
        last = [int(row["power_w"]) for row in self.read_rows("run/ramp.csv")][-100:]
        self.assertTrue(any(250 < a < 600 and 250 < b < 600 for a, b in pairwise(last)), last)
        for part in "The ramp was 200 W/s", "The filler burned", "without (predicted)":
            self.assertIn(part, text)
            self.assertIn(part, (self.folder / "run.html").read_text())
        (self.folder / "run/summary.json").unlink()
        again = json.loads(self.call(WATTSHED, "analyze", "run", "--json").stdout)
        self.assertEqual(again["ramp"], ramp)

    def test_a_filler_that_fails_stops_nothing_else(self):
        text, summary = self.train("--filler", machine=("--fault", "cuModuleLoadData"))
        self.assertEqual(text.count("warning: the filler has stopped"), 1, text)
        self.assertEqual((summary["ramp"]["fall_held"], summary["ramp"]["filler_j"]), (False, 0))
        self.assertGreater(summary["ramp"]["throttled_share"], 0)
        self.assertGreater(summary["job"]["steps"], 10)

    def test_a_dry_run_lists_the_limits_and_sets_none(self):
        run = (WATTSHED, "run", "--ramp", "200W/s", "--filler", "--dry-run", "-o", "run")
        self.call(*H100, "--no-daemon", "--", *run, "--", "sleep", 1)
        [gpu] = self.read_json("totals.json")["by_gpu"]
        self.assertEqual((gpu["setter_calls"], gpu["busy_s"]), (0, 0))
        self.assertEqual(
            {row["setting"] for row in self.read_rows("run/requests.csv")}, {"limit_w"}
        )
        self.assertNotIn("ramp", self.read_json("run/summary.json"))

    def test_a_slow_ramp_gets_a_longer_window_and_a_budget_keeps_its_own(self):
        run = (WATTSHED, "run", "--ramp", "1.2kW/min", "--budget", 500, "-o", "run")
        done = self.call(*H100, "--", *run, "--", "sleep", 1)
        self.assertIn("window is longer than usual: it is 5 s", done.stderr)
        summary = self.read_json("run/summary.json")
        self.assertEqual((summary["ramp"]["window_s"], summary["budget"]["window_s"]), (5, 1))

    def test_a_ramp_that_no_limit_can_hold_is_refused_before_the_job(self):
        for machine, user, options, reason in (
            (["--no-daemon"], ORDINARY_USER, "", "administrator"),
            (["--no-daemon"], ORDINARY_USER, "--budget 500 --steer concurrency", "administrator"),
            (["--fault", "nvmlDeviceSetPowerManagementLimit,code=3"], (), "", "no power limit"),
            (["--fault", "mig"], (), "", "MIG"),
            ([], (), "--ramp 1.2kW/min --window 1s", "or this ramp with --window 5s"),
            ([], (), "--ramp 60W/min", "over 60 s they can hold --ramp 2W/s"),
        ):
            ramp = () if "--ramp" in options else ("--ramp", "1kW/s")
            run = (*user, WATTSHED, "run", *ramp, *options.split(), "-o", "run")
            done = self.call(*H100, *machine, "--", *run, "--", "touch", "ran", status=1, env=ENV)
            self.assertRegex(
                done.stderr, f"not started, since its .*ramp cannot be held: .*{reason}"
            )
            self.assertEqual([path.name for path in self.folder.iterdir()], ["totals.json"])

    def test_mistakes_stop_it_before_the_job(self):
        for options, reason in (
            ("--ramp 1000", "lacks /s or /min"),
            ("--ramp 1kW", "lacks /s or /min"),
            ("--ramp 1kW/h", "1kW/s or 60kW/min"),
            ("--ramp 0W/s", "above 0"),
            ("--ramp=-1kW/s", "--ramp"),
            ("--filler", "needs --ramp"),
            ("--ramp 1kW/s --window 0.5", "from 1 to 60 s"),
            ("--ramp 1kW/s --violations 1%", "need --budget"),
        ):
            done = self.call(WATTSHED, "run", *options.split(), "--", "touch", "ran", status=2)
            self.assertIn(reason, done.stderr)
        self.assertEqual(list(self.folder.iterdir()), [])
