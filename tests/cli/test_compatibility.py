"""Files that each release wrote, on simulated GPUs. Add samples, and never change these."""

import csv
import json
import re
import shutil

from .harness import EXAMPLE, ROOT, WATTSHED, Case

SAMPLES = ROOT / "tests/compatibility"
CACHED = "cache/4a059a48bd111c6c.csv"
MEASURED = ("measure", "measure-forecast", "measure-host", "measure-series", "run-budget", "sweep")
TUNED = ("run", "run-kernels")
WITH_RESULTS = ("run-recorded", "run-dry", "run-paused", "run-ramp")

PLAN_KERNELS = "plan kernels run-kernels/kernels-1.csv --sequence run-kernels/sequence-1.txt"
TRAIN = "control train sweep --lever clock --budget 300 --steps 1 -o new.json"
STEER = "control steer --budget 300 --policy policy.json"


class Stored(Case):
    def setUp(self):
        super().setUp()
        shutil.copytree(SAMPLES, self.folder, dirs_exist_ok=True)

    def result(self, command):
        return json.loads(self.call(WATTSHED, *command.split(), "--json").stdout)

    def rows(self, name):
        with (self.folder / name).open() as file:
            return list(csv.DictReader(file))

    def assert_near(self, found, wanted, where=""):
        """All that is wanted is found, to five digits. More keys may be there."""
        if isinstance(wanted, dict):
            for key, value in wanted.items():
                self.assert_near(found[key], value, f"{where}.{key}")
        elif isinstance(wanted, list):
            for pair in zip(found, wanted, strict=True):
                self.assert_near(*pair, where)
        elif isinstance(wanted, float):
            self.assertAlmostEqual(found, wanted, delta=1e-5 * abs(wanted), msg=where)
        else:
            self.assertEqual(found, wanted, where)

    def test_every_row_of_a_profile_and_of_a_cached_one_counts(self):
        for name in "profile.csv", CACHED:
            rows = self.rows(name)
            idle_w, transfer_s, overhead_s = (
                float(rows[0][key]) for key in ("idle_power", "transfer", "overhead")
            )
            for mhz in {row["frequency"] for row in rows}:
                ops = [row for row in rows if row["frequency"] == mhz]
                lines = [f"{op['stage']},{op['instruction']},0,{mhz}\n" for op in ops]
                header = "stage,instruction,microbatch,frequency\n"
                (self.folder / "one.csv").write_text(header + "".join(lines))
                busy_s, busy_j = (sum(float(op[key]) for op in ops) for key in ("time", "energy"))
                time_s = busy_s + 2 * transfer_s + overhead_s
                wanted = {"time_s": time_s, "energy_j": busy_j + idle_w * (2 * time_s - busy_s)}
                self.assert_near(self.result(f"predict {name} one.csv"), wanted)

    def test_a_job_finds_its_profile_in_the_cache(self):
        simulate = (WATTSHED, "simulate", "--gpus", 2, "--cache", "cache", "--")
        self.call(*simulate, WATTSHED, "run", "-o", "new", "--", EXAMPLE, 14, 4)
        self.assertTrue(self.read_json("new/summary.json")["tuning"]["reused_profile"])

    def test_plans_cost_what_they_did(self):
        for files, time_s, energy_j in (
            ("profile.csv plan.csv", 0.501932, 257.001),
            ("profile.csv plan-with-schedule.csv", 0.501967, 265.192),
            ("run/profile-1.csv run/plan-1.csv", 0.264391, 153.259),
            ("run-kernels/profile-1.csv run-kernels/plan-2.csv", 0.198038, 57.0642),
        ):
            self.assert_near(
                self.result(f"predict {files}"), {"time_s": time_s, "energy_j": energy_j}
            )

    def test_a_curve_keeps_its_columns_and_their_meaning(self):
        result = self.result("plan pipeline profile.csv --microbatches 2 --frontier new.csv")
        baseline, old, new = result["baseline"], self.rows("curve.csv"), self.rows("new.csv")
        self.assertLessEqual(set(old[0]), set(new[0]))
        for row in old + new:
            time_s, energy_j = float(row["time_s"]), float(row["energy_j"])
            self.assert_near(float(row["power_w"]), energy_j / time_s)
            self.assert_near(1 + float(row["slowdown"]), time_s / baseline["time_s"])
            self.assert_near(1 - float(row["saving"]), energy_j / baseline["energy_j"])

    def test_a_kernel_table_and_its_sequence(self):
        rows = sorted(self.rows("run-kernels/kernels-1.csv"), key=lambda row: int(row["core_mhz"]))
        top = {row["kernel"]: row for row in rows}
        marks, *launches = (self.folder / "run-kernels/sequence-1.txt").read_text().splitlines()
        result = self.result(f"{PLAN_KERNELS} --idle-power 50 --switch-time 0")
        self.assertEqual((marks, len(launches)), ("[step 0]", 657))
        self.assertEqual([launch["kernel"] for launch in result["kernels"]], launches)
        for key, column in ("time_s", "time"), ("energy_j", "energy"):
            total = sum(float(top[kernel][column]) for kernel in launches)
            self.assert_near(result["baseline"][key], total)

    def test_turns_train_a_policy_and_give_a_curve(self):
        self.assert_near(self.result(TRAIN), {"settings": [776, 987, 1199, 1410], "turns": 8})
        settings = self.read_json("sweep/summary.json")["sweep"]["levers"][0]["settings"]
        for setting in settings:
            share = setting["work_per_s"]["value"] / settings[-1]["work_per_s"]["value"]
            split = self.result(f"fleet allocate sweep --budget {setting['mean_w']['value'] + 0.1}")
            self.assertAlmostEqual(split["throughput"], share, delta=0.002)

    def test_a_policy_steers_to_the_fastest_setting_that_fits(self):
        turns = map(json.loads, (self.folder / "sweep/turns.jsonl").read_text().splitlines())
        reports = "".join(json.dumps(turn) + "\n" for turn in turns if turn["setting"] == 1199)
        replies = self.call(WATTSHED, *STEER.split(), input=reports).stdout.splitlines()
        self.assertEqual([json.loads(reply)["setting"] for reply in replies], [776, 1199, 1199])

    def test_a_measured_folder_still_gives_its_summary(self):
        for folder in MEASURED:
            summary = self.read_json(f"{folder}/summary.json")
            for key in "warnings", "budget", "sweep":  # not in the records
                summary.pop(key, None)
            if summary["job"]["predicted"]:
                del summary["job"]["predicted"]["assumption"]
                summary["job"]["predicted"].pop("request", None)
            budget = f"--budget {summary['budget_w']}" if summary["budget_w"] else ""
            windows = ",".join(str(window["window_s"]) for window in summary["windows"])
            result = self.result(f"analyze {folder} --windows {windows} {budget}")
            self.assert_near(result, summary, folder)

    def test_a_measured_folder_compares_alike_with_and_without_its_summary(self):
        job = self.read_json("measure/summary.json")["job"]
        wanted = {"name": "Wren-8B", "precision": "BF16", "batch": 8, "loss": 2.5}
        wanted |= {key: job[key] for key in ("gpu_model", "tokens_per_j")}
        self.assert_near(self.result("compare measure")["runs"], [wanted])
        (self.folder / "measure/summary.json").unlink()
        self.assert_near(self.result("compare measure")["runs"], [wanted])

    def test_a_tuned_folder_gives_its_steps_energy_and_a_curve(self):
        for folder in TUNED:
            summary, by_kind = self.read_json(f"{folder}/summary.json"), {}
            gpus, plan = summary["gpus"], summary["predicted"]["plan"]
            for row in self.rows(f"{folder}/steps.csv"):
                by_kind[row["kind"]] = by_kind.get(row["kind"], 0) + float(row["energy_j"] or 0)
            result = self.result(f"analyze {folder}")
            self.assertEqual((result["basis"], result["gpus"]), ("simulated", gpus))
            self.assert_near({each["name"]: each["energy_j"] for each in result["phases"]}, by_kind)

            budget_w = 0.9 * plan["energy_j"] / plan["time_s"]
            (job,) = self.result(f"fleet allocate {folder} --budget {budget_w}")["jobs"]
            self.assert_near(job, {"job": folder, "gpus": gpus, "power_w": budget_w})
            self.assertTrue(0.9 < job["throughput"] < 1, job)

    def test_a_folder_with_results_gives_its_summary_from_its_records(self):
        for folder in WITH_RESULTS:
            summary = self.read_json(f"{folder}/summary.json")
            del summary["warnings"]
            (self.folder / folder / "summary.json").unlink()
            self.assert_near(self.result(f"analyze {folder}"), summary, folder)
            (run,) = self.result(f"compare {folder}")["runs"]
            self.assert_near(run["step_energy_j"], summary["job"]["step_energy_j"])

    def test_a_recorded_run_gives_the_curve_that_its_steps_and_profile_do(self):
        plan = self.read_json("run-recorded/summary.json")["predicted"]["plan"]
        allocate = f"fleet allocate run-recorded --budget {0.9 * plan['energy_j'] / plan['time_s']}"
        (job,) = self.result(allocate)["jobs"]
        self.assertTrue(job["gpus"] == 2 and 0.9 < job["throughput"] < 1, job)
        for name in "power.csv", "events.jsonl", "results.jsonl":
            (self.folder / "run-recorded" / name).unlink()
        self.assertEqual(self.result(allocate)["jobs"], [job])

    def test_a_dry_run_counts_the_requests_that_it_lists(self):
        requests = self.rows("run-dry/requests.csv")
        self.assertEqual(list(requests[0]), ["timestamp", "gpu", "setting", "value"])
        self.assertEqual(self.result("analyze run-dry")["dry_run"], {"requests": len(requests)})

    def test_a_later_version_is_refused_by_name(self):
        folders = [
            (f"{folder}/run.json", f"analyze {folder}")
            for folder in MEASURED + TUNED + WITH_RESULTS
        ]
        for name, command in (
            ("profile.csv", "predict profile.csv plan.csv"),
            ("plan.csv", "predict profile.csv plan.csv"),
            ("plan-with-schedule.csv", "predict profile.csv plan-with-schedule.csv"),
            ("run-kernels/kernels-1.csv", PLAN_KERNELS),
            ("sweep/turns.jsonl", TRAIN),
            ("sweep/run.json", TRAIN),
            ("policy.json", STEER),
            ("measure/summary.json", "compare measure"),
            ("measure/run.json", "compare measure"),
            ("run/run.json", "fleet allocate run --budget 1kW"),
            ("run/profile-1.csv", "fleet allocate run --budget 1kW"),
            *folders,
        ):
            with self.subTest(name=name, command=command):
                text = (SAMPLES / name).read_text()
                version = r"(,)1$" if name.endswith(".csv") else r'("version": ?)1'
                (self.folder / name).write_text(re.sub(version, r"\g<1>2", text, flags=re.M))
                said = self.call(WATTSHED, *command.split(), status=2, input="").stderr
                (self.folder / name).write_text(text)
                self.assertIn(name.split("/")[0], said)
                self.assertIn("version 2 comes from a later Wattshed", said)
