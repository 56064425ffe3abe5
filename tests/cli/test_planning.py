"""plan pipeline, calibrate and predict, as a user meets them."""

import csv
import json
import os
from itertools import pairwise

from .harness import ROOT, WATTSHED, Case
from .profiles import write_profile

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

    def test_the_curve_is_the_same_in_the_file_the_json_and_the_page(self):
        reply = self.json(*PLAN, "--frontier", "curve.csv", "--html", "plan.html")
        with (self.folder / "curve.csv").open() as file:
            rows = [{key: float(cell) for key, cell in row.items()} for row in csv.DictReader(file)]
        self.assertEqual(len(rows), 100)
        self.assertEqual(
            [{key: row[key] for key in ("time_s", "energy_j")} for row in rows], reply["frontier"]
        )
        self.assertEqual((self.folder / "plan.html").read_text().count("class='dot'"), 100)
        self.assertEqual(rows[0]["slowdown"], 0)
        for faster, slower in pairwise(rows):
            self.assertLess(faster["time_s"], slower["time_s"])
            self.assertGreater(faster["energy_j"], slower["energy_j"])
        least_j = self.json(*PLAN, "--slowdown", "100%")["plan"]["energy_j"]
        self.assertAlmostEqual(rows[-1]["energy_j"] / least_j, 1, delta=0.002)

        text = self.call(*PLAN, "--frontier", "curve.csv", "--points", 7).stdout
        self.assertIn("of its 7 points", text)

    def test_a_budget_is_met_as_early_as_the_curve_allows(self):
        curve = self.json(*PLAN, "--frontier", "curve.csv")["frontier"]
        for point in curve[::33]:
            watts = point["energy_j"] / point["time_s"] + 0.01
            reply = self.json(*PLAN, "--budget", watts)
            plan, budget = reply["plan"], reply["budget"]
            self.assertAlmostEqual(budget["power_w"], plan["energy_j"] / plan["time_s"], places=6)
            self.assertLessEqual(budget["power_w"], watts)
            self.assertLess(plan["time_s"], 1.002 * point["time_s"])

        text = self.call(*PLAN, "--budget", "0.85kW", "--html", "plan.html").stdout
        for report in (text, (self.folder / "plan.html").read_text()):
            self.assertIn("on average, within the budget of 850 W", report)

    def test_a_budget_over_a_short_window_costs_more_time(self):
        mean, peak = (self.json(*PLAN, "--budget=950", *more) for more in ([], ["--window=1"]))
        self.assertEqual((mean["budget"]["window_s"], peak["budget"]["window_s"]), (None, 1))
        self.assertLessEqual(peak["budget"]["power_w"], 950)
        self.assertGreater(peak["plan"]["time_s"], mean["plan"]["time_s"])

    def test_a_refused_budget_names_one_that_can_be_met(self):
        said = self.call(*PLAN, "--budget", 100, status=2).stderr
        lowest_w = int(said.split()[-2])
        self.assertLessEqual(self.json(*PLAN, "--budget", lowest_w)["budget"]["power_w"], lowest_w)
        self.call(*PLAN, "--budget", lowest_w - 2, status=2)

    def test_a_rank_of_several_gpus_multiplies_energy_and_power_but_not_time(self):
        one = self.json(*PLAN, "--budget", 850)
        four = self.json(*PLAN, "--budget", 3400, "--gpus-per-rank", 4, "-o", "plan.csv")
        predicted = self.json(WATTSHED, "predict", PROFILE, "plan.csv", "--gpus-per-rank", 4)
        for key in ("baseline", "plan"):
            self.assertAlmostEqual(four[key]["time_s"] / one[key]["time_s"], 1, delta=1e-3)
            self.assertAlmostEqual(four[key]["energy_j"] / one[key]["energy_j"], 4, delta=4e-3)
        self.assertEqual({key: predicted[key] for key in four["plan"]}, four["plan"])

    def test_a_plan_carries_its_schedule_to_predict(self):
        for schedule, ranks in (("gpipe", 4), ("interleaved", 2)):
            reply = self.json(*PLAN, "--schedule", schedule, "-o", "plan.csv")
            predicted = self.json(WATTSHED, "predict", PROFILE, "plan.csv")
            self.assertEqual(len({op["rank"] for op in reply["ops"]}), ranks)
            self.assertEqual({key: predicted[key] for key in reply["plan"]}, reply["plan"])

    def test_a_version_1_plan_still_opens_and_a_later_version_does_not(self):
        points = write_profile(self.folder / "profile.csv", 2)
        ops = [(stage, kind, 1320) for stage in (0, 1) for kind in ("forward", "backward")]
        rows = [f"{stage},{kind},0,{mhz},VERSION" for stage, kind, mhz in ops]
        table = "\n".join(["stage,instruction,microbatch,frequency,version", *rows])
        predict = (WATTSHED, "predict", "profile.csv", "plan.csv")

        (self.folder / "plan.csv").write_text(table.replace("VERSION", "1"))
        self.assertAlmostEqual(self.json(*predict)["time_s"], sum(points[op][0] for op in ops))
        (self.folder / "plan.csv").write_text(table.replace("VERSION", "3"))
        self.assertIn("version", self.call(*predict, status=2).stderr)

    def test_a_profile_of_one_stage_is_a_loop(self):
        for passes, expected in (
            ({"forward": 0.05, "backward": 0.1, "optimizer": 0.04}, "fbfbo"),
            ({"step": 0.2}, "ss"),
        ):
            write_profile(self.folder / "loop.csv", 1, passes=passes)
            job = ("loop.csv", "--microbatches=2", "--slowdown=5%", "-o", "plan.csv")
            reply = self.json(WATTSHED, "plan", "pipeline", *job, "--switch-time=20ms")
            predicted = self.json(WATTSHED, "predict", "loop.csv", "plan.csv", "--switch-time=20ms")
            self.assertEqual("".join(op["instruction"][0] for op in reply["ops"]), expected)
            self.assertLess(reply["plan"]["energy_j"], 0.97 * reply["baseline"]["energy_j"])
            self.assertEqual({key: predicted[key] for key in reply["plan"]}, reply["plan"])

    def test_a_faulty_schedule_is_refused_by_its_operations(self):
        write_profile(self.folder / "profile.csv", 2)
        for rows, message in (
            (
                "0F0,0B0,0F1,0B1\n1F0,1F1,1B0,1B1",
                "would wait for ever: rank 0 stops at 0B0 waiting for 1B0; "
                "rank 1 stops at 1F1 waiting for 0F1",
            ),
            ("0F0,0W0,0I0\n1F0,1B0", "rank 0 stops at 0W0 waiting for 0I0"),
            ("0F0,0I0\n1F0,1B0", "the backward_weight of microbatch 0 on stage 0 is missing"),
            ("0F0,0B0,0B0\n1F0,1B0", "the backward of microbatch 0 on stage 0 runs twice"),
            ("0F0,1F0\n1B0,0B0", "schedule.csv:2: stage 1 is on rank 0 already"),
            ("0F0,0B0\n1F0,1X0", 'schedule.csv:2: "1X0" is not an action'),
            ("0F0,0B0", "has 1 stages, but the profile has 2"),
            (",,", "there are no passes"),
        ):
            with self.subTest(rows):
                (self.folder / "schedule.csv").write_text(rows)
                command = (WATTSHED, "plan", "pipeline", "profile.csv", "--schedule=schedule.csv")
                self.assertIn(message, self.call(*command, status=2).stderr)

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

    def test_calibrate_takes_the_schedule_that_the_runs_had(self):
        points = write_profile(self.folder / "true.csv", 4)
        schedule = ("--schedule", "interleaved")
        ops = self.json(*PLAN, *schedule)["ops"]
        op_rows = ["run,stage,instruction,microbatch,frequency,time"]
        step_rows = ["run,rank,step_time,energy"]

        def predict(profile, mhz):
            rows = [f"{op['stage']},{op['instruction']},{op['microbatch']},{mhz}" for op in ops]
            table = ["stage,instruction,microbatch,frequency", *rows]
            (self.folder / "plan.csv").write_text("\n".join(table))
            return rows, self.json(WATTSHED, "predict", profile, "plan.csv", *schedule)

        for run, mhz in enumerate((1410, 1275, 1140, 1005, 870)):
            rows, step = predict("true.csv", mhz)
            joules = [80 * step["time_s"]] * 2
            for op, row in zip(ops, rows):
                seconds, energy_j = points[op["stage"], op["instruction"], mhz]
                op_rows.append(f"{run},{row},{seconds}")
                joules[op["rank"]] += energy_j - 80 * seconds
            step_rows += [f"{run},{rank},{step['time_s']},{j}" for rank, j in enumerate(joules)]
        (self.folder / "ops.csv").write_text("\n".join(op_rows))
        (self.folder / "steps.csv").write_text("\n".join(step_rows))

        self.json(WATTSHED, "calibrate", "ops.csv", "steps.csv", "-o", "fitted.csv", *schedule)
        true, fitted = (predict(name, 1185)[1] for name in ("true.csv", "fitted.csv"))
        self.assertAlmostEqual(fitted["time_s"] / true["time_s"], 1, delta=0.005)
        self.assertAlmostEqual(fitted["energy_j"] / true["energy_j"], 1, delta=0.015)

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
            ((*PLAN, "--budget", "1kW", "--slowdown", "1%"), "--budget or --slowdown, not both"),
            ((*PLAN, "--window", "1"), "--window goes with --budget"),
            ((*PLAN, "--points", "5"), "--points goes with --frontier"),
            ((*PLAN, "--frontier", "curve.csv", "--points", "1"), "write 2 to"),
            ((*PLAN, "--frontier", "plan.csv", "-o", "plan.csv"), "named for two results"),
            ((*PLAN[:3], "plan.csv", *PLAN[4:], "--frontier", "plan.csv"), "is an input"),
            ((*PLAN, "--schedule", "zigzag"), "write 1f1b, gpipe, interleaved"),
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
        self.call(*PLAN, "--slowdown", "9%", "-o", "plan.csv")
        earlier = (self.folder / "plan.csv").read_text()
        self.call(*PLAN, "--step-time", "1ms", "-o", "plan.csv", status=2)
        self.call(*PLAN, "-o", "plan.csv", "--frontier", "nowhere/curve.csv", status=2)
        self.assertEqual((self.folder / "plan.csv").read_text(), earlier)
        self.assertIn("No space", self.call(*PLAN, "-o", "/dev/full", status=1).stderr)
        self.assertEqual(os.listdir(self.folder), ["plan.csv"])

    def test_the_page_stands_alone(self):
        self.call(*PLAN, "--html", "plan.html")
        page = (self.folder / "plan.html").read_text()
        self.assertEqual((page.count("<svg"), page.count("<rect")), (3, 2 * 48))
        self.assertNotRegex(page, "http|<script|nan")
