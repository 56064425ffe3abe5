"""plan pipeline, calibrate and predict, as a user meets them."""

import json
import os

from .harness import ROOT, WATTSHED, Case

PROFILE = ROOT / "examples/profile.csv"
PLAN = (WATTSHED, "plan", "pipeline", PROFILE, "--microbatches", 6)


class Planning(Case):
    def json(self, *command):
        return json.loads(self.call(*command, "--json").stdout)

    def test_a_plan_keeps_to_the_default_slowdown_and_lies_near_its_bound(self):
        reply = self.json(*PLAN)
        baseline, plan = reply["baseline"], reply["plan"]
        self.assertEqual((reply["warnings"], reply["basis"]), ([], "predicted"))
        self.assertEqual(len(reply["ops"]), 4 * 6 * 2)
        self.assertLessEqual(plan["time_s"], baseline["time_s"] * 1.005000001)
        self.assertLess(plan["energy_j"], 0.9 * baseline["energy_j"])
        self.assertTrue(reply["lower_bound_j"] <= plan["energy_j"] < 1.02 * reply["lower_bound_j"])

    def test_predict_agrees_with_the_plan_that_it_is_given(self):
        instant = self.json(*PLAN)["plan"]
        planned = self.json(*PLAN, "--switch-time", "20ms", "-o", "plan.csv")["plan"]
        predicted = self.json(WATTSHED, "predict", PROFILE, "plan.csv", "--switch-time=0.02")
        self.assertGreater(planned["energy_j"], instant["energy_j"])
        self.assertEqual({key: predicted[key] for key in planned}, planned)

    def test_a_held_step_is_charged_for_its_wait(self):
        short, long = (self.json(*PLAN, "--step-time", seconds)["plan"] for seconds in (10, 11))
        self.assertEqual(short["time_s"], long["time_s"])
        self.assertAlmostEqual(long["energy_j"] - short["energy_j"], 4 * 80, places=6)

    def test_an_unknown_idle_power_is_assumed_aloud(self):
        rows = [",".join(line.split(",")[:5]) for line in PROFILE.read_text().splitlines()]
        (self.folder / "bare.csv").write_text("\n".join(rows))
        reply = self.json(WATTSHED, "plan", "pipeline", "bare.csv", "--microbatches", 4)
        self.assertIn("--idle-power", reply["warnings"][0])

    def test_calibrate_then_predict_gives_back_a_measured_run(self):
        ops, steps = ROOT / "examples/ops.csv", ROOT / "examples/steps.csv"
        fit = self.json(WATTSHED, "calibrate", ops, steps, "-o", "profile.csv")
        self.assertEqual(fit["warnings"], [])
        header, *rows = ops.read_text().splitlines()
        (self.folder / "plan.csv").write_text(
            "\n".join([header, *(r for r in rows if r[0] == "2")])
        )
        measured = [row.split(",") for row in steps.read_text().splitlines() if row[0] == "2"]
        predicted = self.json(WATTSHED, "predict", "profile.csv", "plan.csv")
        self.assertAlmostEqual(predicted["time_s"] / float(measured[0][2]), 1, delta=0.005)
        self.assertAlmostEqual(
            predicted["energy_j"] / sum(float(r[3]) for r in measured), 1, delta=0.01
        )

    def test_bad_usage_and_bad_input_exit_with_2_and_say_what_to_write(self):
        self.call(*PLAN, "-o", "plan.csv")
        header, first, *rest = (self.folder / "plan.csv").read_text().splitlines()
        for name, rows in {
            "short.csv": rest,
            "twice.csv": [first, first, *rest],
            "fast.csv": [first.replace("1410", "2000"), *rest],
        }.items():
            (self.folder / name).write_text("\n".join([header, *rows]))
        predict = (WATTSHED, "predict", PROFILE)
        for command, message in (
            ((WATTSHED,), "Usage"),
            ((WATTSHED, "frob"), 'no command "frob"'),
            (PLAN[:4], "--microbatches 12"),
            ((*PLAN, "--slowdown", "5"), '--slowdown "5" lacks its % sign'),
            ((*PLAN, "--slowdown", "1%", "--step-time", "9"), "not both"),
            ((*PLAN, "--step-time", "1ms"), "no clocks finish"),
            ((*PLAN, "--html", "--json"), "--html needs a value"),
            ((*PLAN, "--fast"), "no option --fast"),
            ((*PLAN[:5], 10**8), "too large"),
            ((*predict, "short.csv"), "short.csv: there is no row for the forward of microbatch 0"),
            (
                (*predict, "twice.csv"),
                "twice.csv:3: the forward of microbatch 0 on stage 0 is listed",
            ),
            ((*predict, "fast.csv"), "fast.csv:2: frequency 2000 is outside"),
            ((WATTSHED, "calibrate", "plan.csv", "short.csv", "-o", "plan.csv"), "is an input"),
            ((WATTSHED, "simulate", "--model", "z80", "--", "true"), "write a100 or h100"),
            ((WATTSHED, "simulate", "--fault", "mig,soon", "--", "true"), "after=S"),
            ((WATTSHED, "run"), "expected -- COMMAND"),
        ):
            with self.subTest(message):
                done = self.call(*command, status=2)
                self.assertIn(message, done.stderr)
                self.assertEqual(done.stdout, "")

    def test_a_failure_leaves_the_old_output_as_it_was(self):
        (self.folder / "plan.csv").write_text("precious")
        self.call(*PLAN, "--step-time", "1ms", "-o", "plan.csv", status=2)
        self.assertEqual((self.folder / "plan.csv").read_text(), "precious")
        self.assertIn("No space", self.call(*PLAN, "-o", "/dev/full", status=1).stderr)
        self.assertEqual(os.listdir(self.folder), ["plan.csv"])

    def test_the_page_stands_alone(self):
        self.call(*PLAN, "--html", "plan.html")
        page = (self.folder / "plan.html").read_text()
        self.assertEqual((page.count("<svg"), page.count("<rect")), (3, 2 * 48))
        self.assertNotRegex(page, "http|<script|nan")
