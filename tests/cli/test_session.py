"""What `run` does at once, in real time: saving, recording, holding a budget, and a dry run."""

import json
import os
import shutil
import signal
import socket

from .harness import EXAMPLE, FOR_EVER, ROOT, WATTSHED, Case, Machine, children_of

SIMULATE = (WATTSHED, "simulate", "--cache", "cache", "--totals", "totals.json", "--")
RUN = (WATTSHED, "run", "-o", "run")
ENDLESS = ("--", EXAMPLE, FOR_EVER, 6)
SAMPLES = ROOT / "tests/compatibility"


class SessionCase(Case):
    def analyze(self, *arguments):
        result = json.loads(self.call(WATTSHED, "analyze", "--json", *arguments).stdout)
        self.assert_documented(result)
        return result

    def count_tuned(self):
        """By the latest result that the run has stored."""
        path = self.folder / "run/results.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return json.loads(lines[-1])["tuned"]["steps"] if lines else 0

    def gpus(self):
        return self.read_json("totals.json")["by_gpu"]


class Accounting(SessionCase):
    def test_run_takes_the_options_of_measure_and_analyze_repeats_its_summary(self):
        options = ("--carbon", 400, "--price", 0.2, "--windows", "1,2", "--interval", "250ms")
        command = (*SIMULATE, *RUN, *options, "--label", "name=tuned", *ENDLESS)
        _, stderr = self.run_until("it is tuned", lambda: self.count_tuned() > 2, *command)

        summary = self.read_json("run/summary.json")
        self.assertEqual((summary["gpus"], summary["recorded_gpus"]), (4, 4))
        self.assertEqual(summary["job"]["labels"], {"name": "tuned"})
        self.assertEqual([window["window_s"] for window in summary["windows"]], [1, 2])
        self.assertAlmostEqual(summary["carbon_g"], summary["energy_j"] / 3.6e6 * 400)
        self.assertGreater(summary["job"]["step_energy_j"], 0)
        self.assert_saving_follows_from_steps(summary)
        self.assertEqual(self.analyze("run"), summary)
        self.assertAlmostEqual(
            self.analyze("run", "--carbon", 100)["carbon_g"], summary["carbon_g"] / 4
        )
        for line in ("saving ", "GPUs used ", "steps "):
            self.assertIn(line, stderr)

    def test_a_killed_run_still_gives_its_saving_and_can_be_compared(self):
        machine = Machine(self)
        self.call(WATTSHED, "measure", "-o", "plain", "--", EXAMPLE, 8, 6, env=machine.env)
        run = self.start(*RUN, "--carbon", 400, *ENDLESS, env=machine.env)
        self.await_progress(run, "it is tuned", lambda: self.count_tuned() > 2)
        run.kill()
        run.wait()
        self.assertFalse((self.folder / "run/summary.json").exists())
        with open(self.folder / "run/results.jsonl", "a") as results:
            results.write('{"version":1,"tuned":{"st')

        result = self.analyze("run")
        self.assert_saving_follows_from_steps(result)
        self.assertGreater(result["carbon_g"], 0)
        self.assertIn("of the energy", self.call(WATTSHED, "analyze", "run").stdout)
        runs = json.loads(self.call(WATTSHED, "compare", "--json", "plain", "run").stdout)["runs"]
        self.assertEqual([each["step_energy_j"] > 0 for each in runs], [True, True])

    def test_a_run_that_is_killed_before_any_rank_has_started_keeps_its_readings(self):
        run = self.start(*RUN, "--", "sleep", 600, env=Machine(self).env)

        def has_readings():
            logs = (self.folder / "run").glob("*/power.csv")
            return any(log.read_text().count("\n") > 20 for log in logs)

        self.await_progress(run, "power is recorded", has_readings)
        run.kill()
        run.wait()
        self.assertGreater(self.analyze("run")["energy_j"], 0)
        done = self.call(WATTSHED, "compare", "run", SAMPLES / "measure", status=2)
        self.assertIn("steps", done.stderr)  # which it lacks, though it is a run's folder
        self.assertEqual(self.analyze("run", SAMPLES / "run")["gpus"], 4 + 2)

    def test_the_jobs_gpus_are_told_from_those_that_were_recorded(self):
        self.call(*SIMULATE, *RUN, "--", "true")
        summary = self.read_json("run/summary.json")
        self.assertEqual((summary["gpus"], summary["recorded_gpus"]), (0, 4))
        self.assertIn("no training steps were seen", self.call(WATTSHED, "analyze", "run").stdout)

    def test_a_folder_that_is_removed_does_not_take_the_result_with_it(self):
        script = f"{EXAMPLE} 8 2 && rm -r run"
        for options, line in (((), " steps on 4 x "), (("--budget", 600), "The budget was 600 W")):
            self.assertIn(
                line, self.call(*SIMULATE, *RUN, *options, "--", "sh", "-c", script).stderr
            )

    def test_a_command_that_cannot_start_leaves_the_folder_for_the_next_try(self):
        self.call(*SIMULATE, *RUN, "--", "no-such-job", status=127)
        self.call(*SIMULATE, *RUN, "--", "true")

    def test_without_a_folder_it_still_holds_a_budget_and_reports_on_the_steps(self):
        (self.folder / "wattshed-runs").touch()
        options = ("--budget", 600, "--slowdown", "5%")
        done = self.call(*SIMULATE, WATTSHED, "run", *options, "--", EXAMPLE, 8, 2)
        self.assertIn("there is no run folder", done.stderr)
        self.assertIn("The budget was 600 W", done.stderr)
        self.assertTrue(all(gpu["setter_calls"] for gpu in self.gpus()))

    def test_a_released_folder_shows_what_its_summary_stored(self):
        for name, key in (("run", "saving"), ("run-budget", "budget"), ("sweep", "sweep")):
            stored = json.loads((SAMPLES / name / "summary.json").read_text())
            self.assertEqual(self.analyze(SAMPLES / name)[key], stored[key])

    def test_a_damaged_summary_costs_only_what_it_held(self):
        shutil.copytree(SAMPLES / "run", self.folder / "old")
        (self.folder / "old/summary.json").write_text("{")
        result = self.analyze("old")
        self.assertEqual(result["energy_j"], self.analyze(SAMPLES / "run")["energy_j"])
        self.assertIn("summary.json", " ".join(result["warnings"]))


class StoredResults(SessionCase):
    def setUp(self):
        super().setUp()
        shutil.copytree(SAMPLES / "run-recorded", self.folder / "run")
        self.results = self.folder / "run/results.jsonl"
        self.lines = self.results.read_text()
        self.last = json.loads(self.lines.splitlines()[-1])
        self.sound = self.analyze("run")

    def test_a_bad_last_line_is_named_and_the_one_before_it_counts(self):
        number = self.lines.count("\n") + 1
        for line, reason in (
            ('{"version":1,"tuned":{"st', "is cut short or damaged"),
            ("[1]", "lacks a run's version"),
            ('{"version":1,"basis":"simulated","loss":2}', "is not a run's result"),
            (json.dumps(self.last | {"version": 2, "steps": 1}), "version 2 comes from a later"),
            (json.dumps(self.last | {"gpus": "two"}), "is not a run's result"),
            (json.dumps(self.last | {"tuned": {"steps": []}}), "is not a run's result"),
            (json.dumps(self.last | {"budget": {"budget_w": "1"}}), "is not a run's result"),
        ):
            self.results.write_text(self.lines + line)
            result = self.analyze("run")
            self.assertIn(f"results.jsonl:{number}: {reason}", result["warnings"].pop(0))
            self.assertEqual(result, self.sound)

    def test_an_empty_file_costs_only_the_saving(self):
        self.results.write_text("")
        result = self.analyze("run")
        self.assertEqual((result["energy_j"], "saving" in result), (self.sound["energy_j"], False))
        self.assertIn("results.jsonl: is empty", result["warnings"][0])

    def test_a_line_cannot_replace_what_was_recorded(self):
        foreign = {"energy_j": 1, "job": 2, "basis": "measured", "recorded_gpus": 9, "gpus": 2.0}
        self.results.write_text(json.dumps(self.last | foreign))
        self.assertEqual(self.analyze("run"), self.sound)

    def test_only_a_profile_that_no_budget_held_back_gives_a_curve(self):
        allocate = (WATTSHED, "fleet", "allocate", "run", "--budget", "1kW")
        self.assertNotIn("only one point", self.call(*allocate).stderr)

        budget = json.loads((SAMPLES / "run-budget/summary.json").read_text())["budget"]
        self.results.write_text(json.dumps(self.last | {"budget": budget}))
        self.assertIn("only one point", self.call(*allocate).stderr)

        self.results.write_text(self.lines)
        (self.folder / "run/profile-1.csv").unlink()
        self.assertIn("has no profile", self.call(*allocate, status=2).stderr)


class BeneathABudget(SessionCase):
    def test_a_limit_on_the_size_of_files_does_not_lift_the_budget(self):
        limited = ("sh", "-c", 'ulimit -f 1; exec "$@"', "sh", *RUN, "--budget", 600)
        job = ("--", "sh", "-c", f"{EXAMPLE} 12 2")
        self.assertIn("The budget was 600 W", self.call(*SIMULATE, *limited, *job).stderr)

    def test_the_limit_outlasts_the_ranks_and_their_clocks_do_not(self):
        machine = Machine(self)
        options = ("--budget", 1500, "--slowdown", "5%", "--violations", "0%")
        script = f"{EXAMPLE} {FOR_EVER} 6; touch ended; exec cat"
        run = self.start(*RUN, *options, "--", "sh", "-c", script, env=machine.env)

        def leases():
            status = self.call(WATTSHED, "status", "--json", env=machine.env).stdout
            return [gpu["lease"] or {} for gpu in json.loads(status)["by_gpu"]]

        def has_clocks():
            return any(lease.get("core_mhz") for lease in leases())

        self.await_progress(run, "a rank has a clock", has_clocks)
        os.kill(children_of(run.pid, EXAMPLE.name)[0], signal.SIGKILL)
        self.wait_until("the job has ended", (self.folder / "ended").exists)
        self.wait_until("its clocks are unlocked", lambda: not has_clocks())
        self.assertEqual([lease["limit_w"] < 1500 / 4 for lease in leases()], [True] * 4)

    def test_passes_get_clocks_of_their_own_while_the_limit_stands(self):
        options = ("--budget", 1500, "--slowdown", "5%", "--pausable", "--interval", "2s")
        command = (*SIMULATE, *RUN, *options, "--violations", "0%", *ENDLESS)
        self.run_until("a plan acts", lambda: self.count_lowered(0, "plan", "rationed"), *command)

        summary = self.read_json("run/summary.json")
        self.assertEqual((summary["budget"]["budget_w"], summary["obstacle"]), (1500, None))
        self.assertLess(summary["site"]["least_limit_w"], 1500 / 4)
        self.assertEqual(self.analyze("run"), summary)
        for gpu in self.gpus():
            self.assertEqual((gpu["locked"], gpu["limit_w"]), (False, 400))


class DryRun(SessionCase):
    def test_it_contacts_no_daemon_changes_nothing_and_claims_nothing(self):
        daemon = self.enterContext(socket.socket(socket.AF_UNIX))
        daemon.bind(os.fspath(self.folder / "daemon.sock"))
        daemon.listen()
        daemon.setblocking(False)

        def has_asked():
            return {row["setting"] for row in self.read_rows("run/requests.csv")} >= asked

        for options, asked in (((), {"core_mhz"}), (("--budget", 600), {"limit_w"})):
            shutil.rmtree(self.folder / "run", ignore_errors=True)
            command = (*SIMULATE, "env", "WATTSHED_SOCKET=daemon.sock", *RUN, "--dry-run", "--sudo")
            _, stderr = self.run_until(
                f"it asks for {asked}", has_asked, *command, *options, *ENDLESS
            )

            self.assertRaises(BlockingIOError, daemon.accept)
            self.assertEqual([gpu["setter_calls"] for gpu in self.gpus()], [0] * 4)
            summary, requests = (
                self.read_json("run/summary.json"),
                self.read_rows("run/requests.csv"),
            )
            self.assertEqual(summary["dry_run"]["requests"], len(requests))
            self.assertGreaterEqual(float(requests[0]["timestamp"]), summary["start_s"] - 1)
            self.assertEqual({row["gpu"]: row["value"] for row in requests}.popitem()[1], "")
            self.assertIsNone(summary.get("saved_j") or summary.get("saving", {}).get("value"))
            self.assertNotIn("budget", summary)
            self.assertIn("nothing was saved", stderr)
            self.assertEqual(list(self.folder.glob("cache/*")), [])
