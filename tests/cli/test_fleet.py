"""`fleet allocate` and `fleet size`, on cases that are small enough to work by hand."""

import json

from .harness import ROOT, WATTSHED, Case

FIXTURES = ROOT / "tests/fixtures"
CURVES = FIXTURES / "job_curves/three.csv"
TERMS, LIMITS = FIXTURES / "job_terms/three.csv", FIXTURES / "limits/row.csv"
RUN_JSON = '{"version": 1, "basis": "simulated"}'


class FleetCase(Case):
    def write(self, name, *lines):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join(lines) + "\n")
        return name

    def reply(self, *arguments, status=0):
        command = (WATTSHED, "fleet", self.command, *arguments, "--json")
        return json.loads(self.call(*command, status=status).stdout)

    def refusal(self, *arguments):
        done = self.call(WATTSHED, "fleet", self.command, *arguments, status=2)
        self.assertEqual(done.stdout, "")
        return done.stderr


class Allocate(FleetCase):
    command = "allocate"

    def shares(self, *arguments):
        return {job["job"]: round(job["power_w"], 3) for job in self.reply(*arguments)["jobs"]}

    def test_a_job_is_taken_past_the_hollow_in_its_curve_or_left_before_it(self):
        self.assertEqual(
            self.shares(CURVES, "--budget=3.2kW"), {"pretrain": 2000, "finetune": 400, "serve": 800}
        )
        reply = self.reply(CURVES, "--budget=3.8kW")
        self.assertEqual([job["power_w"] for job in reply["jobs"]], [1800, 1200, 800])
        self.assertAlmostEqual(reply["throughput"], (2 * (0.8 - 0.7 / 6) + 0.9 + 0.9) / 4)
        self.assertAlmostEqual(reply["upper_bound"], reply["throughput"])
        self.assertLess(reply["equal_limits"]["throughput"], 0.7)
        self.assertEqual(self.reply(CURVES, "--budget=1MW")["power_w"], 6400)

        text = self.call(WATTSHED, "fleet", "allocate", CURVES, "--budget=3.8kW").stdout
        self.assertIn("keep 79.17% of their best", text)
        self.assertRegex(text, r"finetune +4 +1.2 kW +300 W +90.0%")

    def test_weights_floors_racks_and_rows_hold(self):
        reply = self.reply(CURVES, "--budget=6kW", "--jobs", TERMS, "--limits", LIMITS)
        self.assertEqual([job["power_w"] for job in reply["jobs"]], [2600, 1400, 800])
        self.assertEqual(
            [(limit["name"], limit["within"], limit["power_w"]) for limit in reply["limits"]],
            [("east", None, 4800), ("r1", "east", 2600), ("r2", "east", 1400)],
        )
        self.assertEqual(reply["warnings"], [])
        self.assertEqual(
            self.shares(CURVES, "--budget=3.2kW", "--floor=30%"),
            {"pretrain": 1200, "finetune": 1200, "serve": 800},
        )

        placed = FIXTURES / "job_curves/placed.csv"
        self.assertEqual(
            self.shares(placed, "--budget=9kW", "--limits", LIMITS), {"a": 2600, "b": 1200}
        )
        self.assertIn("set --limits", self.reply(placed, "--budget=9kW")["warnings"][0])

    def test_an_impossible_budget_names_the_shortfall_and_the_jobs_to_pause(self):
        said = self.refusal(CURVES, "--budget=1.3kW", "--html=page.html")
        self.assertIn("the shortfall is 300 W", said)
        self.assertIn("pause 3 of the 3", said)
        self.assertIn("even if paused", self.refusal(CURVES, "--budget=1.2kW"))
        self.assertFalse((self.folder / "page.html").exists())

        reply = self.reply(CURVES, "--budget=1.3kW", "--idle-power=50", status=2)
        self.assertEqual((reply["shortfall_w"], reply["to_pause"]), (300, ["finetune", "serve"]))
        self.assertIn("even if paused", self.refusal(CURVES, "--budget=700", "--idle-power=50"))

        limits = self.write("limits.csv", "name,power", "r1,700", "r2,2kW", "east,9kW")
        said = self.refusal(CURVES, "--budget=9kW", "--jobs", TERMS, "--limits", limits)
        self.assertIn("r1 allows 700 W, and its jobs need 800 W\n  pause pretrain", said)

    def test_a_tuned_run_gives_a_curve_for_all_its_replicas(self):
        self.write("run/run.json", RUN_JSON)
        steps = (f"{rank},plan,1,300" for rank in range(4))
        self.write("run/steps.csv", "rank,kind,time_s,energy_j", *steps)
        self.assertIn("has no profile", self.refusal("run", "--budget=1kW"))

        header = "stage,instruction,frequency,time,energy,idle_power"
        self.write("run/profile-1.csv", header, "0,step,1400,9,9,50")
        self.write("run/profile-2.csv", header, "0,step,1400,1,300,50", "0,step,700,2,200,50")
        header = "stage,instruction,microbatch,frequency,pipeline_rank,pipeline_order"
        self.write("run/plan-1.csv", header, "0,step,0,1400,0,0")
        reply = self.reply("run/", "--budget=800")
        self.assertEqual((reply["basis"], reply["jobs"][0]["job"]), ("simulated", "run"))
        self.assertAlmostEqual(reply["throughput"], 0.75)

    def record(self, folder, power_w, *events):
        self.write(f"{folder}/run.json", RUN_JSON)
        readings = (f"{1.7e9 + i},GPU-{gpu},{power_w}," for i in range(12) for gpu in "ab")
        self.write(f"{folder}/power.csv", "timestamp,gpu,power_w,energy_j", *readings)
        self.write(f"{folder}/events.jsonl", *map(json.dumps, events))
        return folder

    def test_a_sweep_gives_a_curve_and_measured_runs_of_one_name_a_point_each(self):
        turns = [
            {"lever": lever, "setting": w, "seconds": 10, "tokens": tokens, "power_w": [w]}
            for lever, w, tokens in (("clock", 400, 50), ("clock", 600, 100), ("pause", 300, 99))
        ]
        self.write(f"{self.record('sweep', 300)}/turns.jsonl", *map(json.dumps, turns))
        self.assertAlmostEqual(self.reply("sweep", "--budget=500")["throughput"], 0.75)

        label = {"timestamp": 1.7e9, "type": "label", "process": 0, "key": "name", "value": "gpt"}
        for folder, power_w, step_s in ("slow", 200, 2), ("fast", 300, 1):
            ends_s = range(1, 11, step_s)
            steps = ({"timestamp": 1.7e9 + at, "type": "step", "time_s": step_s} for at in ends_s)
            self.record(folder, power_w, label, *list(steps)[1:])
        reply = self.reply("slow", "fast", "--budget=550")
        self.assertEqual([(job["job"], job["gpus"]) for job in reply["jobs"]], [("gpt", 2)])
        self.assertAlmostEqual(reply["throughput"], 0.875)
        self.assertIn("no steps or tokens", self.refusal(self.record("idle", 90), "--budget=1kW"))

    def test_bad_input_is_named(self):
        rows = CURVES.read_text().splitlines()
        for more, reason in (
            ("serve,8,900,1", 'bad.csv:12: "serve" has 8 GPUs here and 4 before'),
            ("serve,4,800,1", '"serve" has two throughputs at 800 W'),
            ("Total,16,9000,1", '"Total" is not a job'),
            ("dead,4,800,0", '"dead" has no throughput'),
            ("serve,4,8OO,1", 'bad.csv:12: power "8OO"'),
        ):
            self.assertIn(reason, self.refusal(self.write("bad.csv", *rows, more), "--budget=9kW"))
        for terms, reason in (
            (["serve,,,,"], "no job has a weight"),
            (["srve,2,,,"], 'bad.csv:2: "srve" has no curve'),
            (["serve,,101%,,"], "more than the job's best"),
            (["serve,,0.5,,"], "lacks its % sign"),
            (["serve,2,,,", "serve,3,,,"], "the weight 3 here and 2 before"),
            (["serve,,,r9,"], '"r9" is not among the limits'),
            (["serve,,,r1,", "serve,,,r2,"], 'is in "r1" already'),
            (["serve,,,r1,r2"], '"r1" is within "east"'),
        ):
            bad = self.write("bad.csv", "job,weight,floor,rack,row", *terms)
            options = ("--budget=9kW", "--jobs", bad, "--limits", LIMITS)
            self.assertIn(reason, self.refusal(CURVES, *options))
        for limits, reason in (("a,1,b", "b,1,a"), "a cycle"), (("a,1,", "a,2,"), "listed twice"):
            bad = self.write("bad.csv", "name,power,within", *limits)
            self.assertIn(reason, self.refusal(CURVES, "--budget=9kW", "--limits", bad))
        self.assertIn("--budget is missing", self.refusal(CURVES))
        self.assertIn("is an input", self.refusal("bad.csv", "--budget=9kW", "--html=bad.csv"))


class Size(FleetCase):
    command = "size"

    def pulses(self, name, seconds, rate=1, first=0):
        """Two GPUs at 100 W, and for the first second in four at 600 W."""
        levels = (600 if tick // rate % 4 == 0 else 100 for tick in range(seconds * rate + 1))
        rows = (f"{first + tick / rate},{w},{w}" for tick, w in enumerate(levels))
        return self.write(name, "time_s,gpu0_w,gpu1_w", *rows)

    def jobs(self, *rows):
        return self.write("site/jobs.csv", "trace,copies,gpu_rating_w", *rows)

    def test_four_jobs_that_pulse_take_turns(self):
        self.pulses("site/a.csv", 400)
        options = (self.jobs("a.csv,4,700"), "--horizon=1min", "--max-delay=3", "--budget=9kW")
        reply = self.reply(*options, "--risk=2%", "--price=0.1", "--carbon=400")
        self.assertEqual((reply["gpus"], reply["nameplate_w"]), (8, 5600))
        self.assertEqual(reply["aligned"]["peak_w"], reply["synchronous"]["peak_w"])
        self.assertEqual(
            [(each["window_s"], round(each["peak_w"])) for each in reply["aligned"]["windows"]],
            [(1, 4800), (30, 1867)],
        )
        self.assertEqual(sorted(reply["staggered"]["delays_s"]), [0, 1, 2, 3])
        self.assertEqual(reply["staggered"]["peak_w"], 1800)
        self.assertEqual((reply["staggered"]["more_gpus"], reply["gpus_at_nameplate"]), (32, 12))
        self.assertAlmostEqual(reply["staggered"]["capital_avoided"], 4 * 3800)
        self.assertAlmostEqual(reply["random"]["capacity_w"], 3800, delta=0.1)
        self.assertAlmostEqual(reply["controlled"]["peak_w"], 0.995 * 1800)
        self.assertAlmostEqual(reply["cost"], 0.003)
        self.assertAlmostEqual(reply["carbon_g"], 12)
        self.assertEqual(reply, self.reply(*options, "--risk=2%", "--price=0.1", "--carbon=400"))

        reply = self.reply(*options)
        self.assertTrue(reply["savings_withheld"])
        self.assertEqual(
            [reply["random"][key] for key in ("more_gpus", "capital_avoided")], [None] * 2
        )
        self.assertIn("too short for a risk of 0.1%", reply["warnings"][0])
        self.assertIn("the horizon is shorter than a.csv", reply["warnings"][1])
        text = self.call(WATTSHED, "fleet", "size", *options).stdout
        self.assertIn("4.8 kW (85.7%) when aligned, and one synchronous", text)
        self.assertNotIn("apital", text)

    def test_short_traces_give_the_count_at_their_peaks_and_what_a_pilot_would_add(self):
        self.pulses("site/a.csv", 400)
        options = (self.jobs("a.csv,10,700"), "--horizon=400", "--max-delay=0", "--budget=10kW")
        fit = self.reply(*options)["fit"]
        self.assertEqual((fit["gpus"], fit["jobs"], fit["power_w"]), (16, 8, 9600))
        self.assertEqual((fit["rests_on"], fit["gpus_by_rating"]), ("peaks", 14))
        self.assertEqual(fit["pilot"], {"duration_s": 3000, "gpus": 20})

        done = self.call(WATTSHED, "fleet", "size", *options, "--html=page.html")
        self.assertTrue(done.stdout.startswith("16 GPUs of this mix fit in 10 kW, as 8 whole jobs"))
        self.assertRegex(done.stdout, "each job for 1 hour .* add 4 GPUs, for 20 in all")
        page = (self.folder / "page.html").read_text()
        self.assertLess(page.index("16 GPUs of this mix fit"), page.index("when aligned"))
        for risk, length in ("0.01%", "9 hours"), ("0.001%", "4 days"), ("0.00001%", "348 days"):
            done = self.call(WATTSHED, "fleet", "size", *options, f"--risk={risk}")
            self.assertIn(f"each job for {length}", done.stdout)
            self.assertIn(f"would need about {length}", done.stderr)
            self.assertEqual("only 92 days" in done.stdout, length == "348 days")

        self.pulses("site/a.csv", 3004)
        fit = self.reply(*options)["fit"]
        self.assertEqual((fit["gpus"], fit["gpus_by_peaks"]), (20, 16))
        self.assertEqual((fit["rests_on"], fit["pilot"]), ("risk", None))

    def test_jobs_that_miss_each_other_when_aligned_are_still_counted_at_their_peaks(self):
        for name, high in ("a", 0), ("b", 2):
            rows = (f"{at},{600 if at % 4 == high else 100}" for at in range(41))
            self.write(f"site/{name}.csv", "time_s,gpu0_w", *rows)
        reply = self.reply(self.jobs("a.csv,1,700", "b.csv,1,700"), "--horizon=40", "--budget=7kW")
        self.assertEqual((reply["aligned"]["peak_w"], reply["fit"]["gpus"]), (700, 11))

    def test_there_is_an_answer_whatever_the_budget_and_however_little_a_trace_shows(self):
        self.pulses("site/a.csv", 40)
        self.pulses("site/brief.csv", 4)
        self.write("site/idle.csv", "time_s,gpu0_w", *(f"{at},{70 + at % 3}" for at in range(41)))
        for trace, options, gpus, counted_at, words in (
            ("a", (), 14, "peak", "14 GPUs of this mix fit in 8.4 kW (the rating of the 12"),
            ("a", ("--budget=1.2kW",), 2, "peak", "as 1 whole job needing 1.2 kW"),
            ("a", ("--budget=1.1kW",), 0, "peak", "a.csv, needs 1.2 kW for its 2 GPUs"),
            ("a", ("--budget=12kW", "--window=1min"), 20, "highest reading", "three windows"),
            ("brief", ("--budget=12kW",), 16, "rating", "would add is unknown"),
            ("idle", ("--budget=12kW",), 17, "rating", "1 trace is counted at the rating"),
        ):
            with self.subTest(trace=trace, options=options):
                arguments = (self.jobs(f"{trace}.csv,6,700"), "--horizon=1min", *options)
                reply = self.reply(*arguments)
                self.assertEqual(reply["fit"]["gpus"], gpus)
                self.assertEqual(reply["traces"][0]["counted_at"], counted_at)
                self.assertIn(words, self.call(WATTSHED, "fleet", "size", *arguments).stdout)

    def test_logs_of_other_rates_compose_and_gaps_are_left_out(self):
        self.pulses("site/slow.csv", 8)
        self.pulses("site/quick.csv", 8, rate=10, first=1.7e9)
        early = (self.folder / self.pulses("site/gap.csv", 4)).read_text()
        late = (self.folder / self.pulses("site/gap.csv", 4, first=100)).read_text()
        self.write("site/gap.csv", early + late.partition("\n")[2])
        jobs = self.jobs("slow.csv,1,700", "quick.csv,1,700", "gap.csv,2,700")
        reply = self.reply(jobs, "--window=500ms", "--horizon=20", "--max-delay=9")
        self.assertEqual([trace["duration_s"] for trace in reply["traces"]], [8, 8, 8])
        self.assertAlmostEqual(reply["aligned"]["peak_w"], 4800, delta=0.01)
        self.assertAlmostEqual(reply["staggered"]["peak_w"], 1800, delta=0.01)
        for part in "slow.csv: sampling every 1 s is too slow", "gap.csv: 2 intervals are a gap":
            self.assertIn(part, "\n".join(reply["warnings"]))

    def test_bad_input_is_named(self):
        self.pulses("site/a.csv", 8)
        self.write("site/brief.csv", "time,power", "0,100")
        for row, options, reason in (
            ("b.csv,1,700", (), "site/b.csv"),
            ("a.csv,0,700", (), "jobs.csv:2: copies"),
            ("brief.csv,1,700", (), "brief.csv: its readings cover no time"),
            ("a.csv,1,700", ("--window=1min", "--horizon=30"), "shorter than the window"),
            ("a.csv,1,700", ("--window=1ms",), "a multiple of 10 ms"),
            ("a.csv,1,700", ("--risk=0",), "above zero"),
            ("a.csv,1,700", ("--horizon=1e12",), "shorten the horizon"),
            ("a.csv,1,700", ("--html=site/a.csv",), "is not a page"),
        ):
            self.assertIn(reason, self.refusal(self.jobs(row), *options))
        reply = self.reply(self.jobs("a.csv,1,70"), "--horizon=10")
        self.assertIn("a GPU rated 70 W reads 600 W", reply["warnings"][0])
