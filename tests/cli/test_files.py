"""No command loses a user's file or an earlier record, or copies a secret into its own."""

import json
import os
import re
import shutil
import signal
import subprocess
from unittest import mock

from .harness import EXAMPLE, ROOT, WATTSHED, Case, Machine, words

SAMPLES = ROOT / "tests/compatibility"
PLAN = (WATTSHED, "plan", "pipeline", "profile.csv", "--microbatches", 2)


class FileCase(Case):
    def contents(self, name="."):
        files = (path for path in (self.folder / name).rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files}

    def assert_kept(self, contents):
        self.assertEqual({path: path.read_bytes() for path in contents}, contents)

    def result(self, *command):
        return json.loads(self.call(WATTSHED, *command, "--json").stdout)

    def records(self):
        found = self.folder.rglob("run.json")
        return sorted(str(path.parent.relative_to(self.folder)) for path in found)


class Attempts(FileCase):
    def setUp(self):
        super().setUp()
        self.env = Machine(self, "--gpus", 2).env

    def job(self, command, *job, options=(), **variables):
        line = (WATTSHED, *command.split(), "-o", "run", *options, "--", *(job or ["true"]))
        return self.call(*line, env=self.env | {k: str(v) for k, v in variables.items()}).stderr

    def test_each_has_its_own_folder_and_page_and_the_latest_is_analysed(self):
        page = ("--html", "run/page.html")
        self.job("measure", EXAMPLE, 3, 1, options=page)
        for attempt, command in enumerate(("run", "run --budget 900", "control sweep"), 2):
            earlier = self.contents()
            stderr = self.job(command, options=page)
            self.assert_kept(earlier)
            self.assertIn(f"files are in run/attempt-{attempt}\n", stderr)
            self.assertIn(f"report is in run/page.attempt-{attempt}.html\n", stderr)
        self.job("measure", EXAMPLE, 4, 1)

        for path, record in (("run", "run/attempt-5"), ("run/.", "run")):
            result = self.result("analyze", path)
            self.assertEqual(result["job"], self.read_json(f"{record}/summary.json")["job"])
            self.assertEqual("run/attempt-5" in str(result["warnings"]), path == "run")
        compared = self.result("compare", "run")
        self.assertEqual([run["source"] for run in compared["runs"]], ["run/attempt-5"])
        self.assertIn("several attempts", str(compared["warnings"]))

    def test_one_with_no_room_for_its_folder_still_runs(self):
        if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
            self.skipTest("needs to mount a small disk")
        (self.folder / "run").mkdir()
        fill = 'mount -t tmpfs -o nr_inodes=2 disk run && touch run/checkpoint && exec "$@"'
        for command in ("measure", "run", "run --budget 900"):
            line = (WATTSHED, *command.split(), "-o", "run", "--", "echo", "started")
            done = self.call("unshare", "--mount", "sh", "-c", fill, "sh", *line, env=self.env)
            self.assertEqual(done.stdout, "started\n")
            self.assertIn("No space left", done.stderr)

    def test_a_released_folder_of_attempts_still_opens(self):
        paths = (f"{SAMPLES}/attempts/.", SAMPLES / "attempts")
        self.assertEqual([self.result("analyze", path)["job"]["steps"] for path in paths], [2, 3])

    def test_a_run_that_was_killed_before_any_rank_counts_as_one(self):
        run = self.start(WATTSHED, "run", "-o", "run", "sh", "-c", "echo; cat", env=self.env)
        run.stdout.readline()
        os.killpg(run.pid, signal.SIGKILL)
        run.wait()
        earlier = self.contents()
        self.job("run")
        self.assert_kept(earlier)
        self.assertEqual(self.records()[0], "run/attempt-2")

    def test_tasks_agree_though_some_missed_an_attempt(self):
        for restarts, tasks in enumerate(([0], [1, 0])):
            slurm = {"SLURM_STEP_NUM_TASKS": 2, "SLURM_RESTART_COUNT": restarts}
            for task in tasks:
                self.job("measure", SLURM_PROCID=task, **slurm)
        expected = ["run/attempt-2/task-0", "run/attempt-2/task-1", "run/task-0"]
        self.assertEqual(self.records(), expected)
        self.assertEqual(self.result("analyze", "run")["gpus"], 2)

    def test_runs_that_race_for_a_folder_each_get_one(self):
        line = (WATTSHED, "measure", "-o", "run", "true")
        for run in [self.start(*line, env=self.env) for _ in range(3)]:
            self.assertEqual(run.wait(60), 0)
        self.assertEqual(self.records(), ["run", "run/attempt-2", "run/attempt-3"])

    def test_the_jobs_own_files_stay(self):
        script = "echo mine | tee run/summary.json run/steps.csv page.html"
        self.job("run", "sh", "-c", script, options=("--html", "page.html"))
        self.job("measure")
        self.assertEqual(self.records(), ["run/attempt-1", "run/attempt-2"])
        for name in "run/summary.json", "run/steps.csv", "page.html":
            self.assertEqual((self.folder / name).read_text(), "mine\n")
        self.assertTrue((self.folder / "page.attempt-1.html").exists())

    def test_a_simulated_sweep_keeps_its_earlier_turns(self):
        sweep = (WATTSHED, "control", "sweep", "--job", "one-gpu", "--rounds", 2, "-o", "run")
        self.call(*sweep)
        earlier = self.contents()
        self.assertIn("run/attempt-2", self.call(*sweep, "--seed", 2).stderr)
        self.assert_kept(earlier)


class Outputs(FileCase):
    INPUTS = "budget-file credentials events jobs limits policy profile schedule sequence"
    INPUTS += " tls-ca tls-certificate tls-key price carbon"
    INPUTS += " openadr-ca openadr-credentials prometheus-ca prometheus-credentials"

    def setUp(self):
        super().setUp()
        shutil.copy(ROOT / "examples/smi.csv", self.folder / "log.csv")
        shutil.copy(SAMPLES / "profile.csv", self.folder)
        shutil.copytree(SAMPLES / "run", self.folder / "run")
        self.enterContext(mock.patch.dict(os.environ, WATTSHED_RUNTIME_DIR=str(self.folder)))

    def test_every_option_that_names_a_file_is_an_input_or_refuses_to_replace_a_log(self):
        """A new option fails this until it says what it `writes`, or is listed as an input."""
        before, tried = self.contents(), 0
        for name in re.findall(
            r"^  ([a-z]+(?: [a-z]+)?)  ", self.call(WATTSHED, "-h").stdout, re.M
        ):
            command = (WATTSHED, *name.split())
            usage = self.call(*command, "--help").stdout
            operands = re.findall(r"\b(?!OPTION)[A-Z]{2,}", usage.split("\n")[0])
            operands += [f"--nats=nats://127.0.0.1:{self.reserve_port()}"] * ("--nats" in usage)
            for option in set(re.findall(r"--([\w-]+) \S*FILE", usage)) - set(self.INPUTS.split()):
                with self.subTest(f"{name} --{option}"):
                    done = self.call(*command, f"--{option}", "log.csv", *operands, status=2)
                    self.assertIn("log.csv exists, and is not", done.stderr)
                    tried += 1
        self.assertGreaterEqual(tried, 19)
        self.assertEqual(self.contents(), before)

    def test_inputs_records_and_other_outputs_are_known_by_any_name(self):
        (self.folder / "link").symlink_to("profile.csv")
        (self.folder / "dangling").symlink_to("new")
        (self.folder / "hard").hardlink_to(self.folder / "profile.csv")
        simulate = (WATTSHED, "simulate", "--profile", "profile.csv", "--totals")
        measure = (WATTSHED, "measure", "-o", "new", "--html")
        before = self.contents()
        for command, cause in (
            ((*simulate, "link", "echo", "ran"), "is an input"),
            ((*simulate, "hard", "echo", "ran"), "is an input"),
            ((*simulate, "new", "echo", "--out=./new"), "is an input"),
            ((WATTSHED, "analyze", "run", "--html", "run/steps.csv"), "is an input"),
            ((*PLAN, "-o", "run/plan-1.csv"), "part of a run's record"),
            ((*PLAN, "-o", "new", "--html", "run/../dangling"), "named for two results"),
            ((*measure, "new/summary.json", "echo", "ran"), "part of a run's record"),
            ((*measure, "new/", "echo", "ran"), "named for two results"),
            ((WATTSHED, "measure", "-o", "log.csv", "echo", "ran"), "is not a folder"),
        ):
            with self.subTest(words(command[1:])):
                done = self.call(*command, status=2)
                self.assertEqual(done.stdout, "")
                self.assertIn(cause, done.stderr)
        self.assertEqual(self.contents(), before)

    def test_an_earlier_output_or_an_empty_file_is_replaced(self):
        (self.folder / "run/page.html").touch()
        outputs = ("-o", "plan", "--frontier", "curve", "--points", 2, "--html", "run/page.html")
        for count in 1, 2:
            self.call(*PLAN, *outputs)
            self.call(WATTSHED, "simulate", "--gpus", count, "--totals", "totals", "true")
            self.assertEqual(len(self.read_json("totals")["by_gpu"]), count)
        self.assertIn("is not a curve", self.call(*PLAN, "--frontier", "plan", status=2).stderr)

    def test_streams_are_written_to_and_never_replaced(self):
        self.call(*PLAN, "-o", "/dev/null", "--html", "/dev/null")
        self.assertIn("stage,instruction", self.call(*PLAN, "-o", "/dev/stdout").stdout)
        self.call("sh", "-c", '{ echo first; "$@"; } >out', "sh", *PLAN, "-o", "/dev/stdout")
        self.assertRegex((self.folder / "out").read_text(), "(?s)^first\nstage,instruction.*plan")


class Secrets(FileCase):
    def test_the_job_gets_them_and_no_file_or_message_does(self):
        labels = ("--label", "hf_token=madeup1", "--label", "name=https://me:madeup2@host/a")
        job = (
            "env",
            "API_KEY=madeup3",
            "sh",
            "-c",
            'echo "$API_KEY" $2',
            "sh",
            "--token",
            "madeup4",
        )
        run = (WATTSHED, "simulate", "--gpus", 1, "--", WATTSHED, "run")
        done = self.call(*run, *labels, "-o", "run", "--html", "page.html", "--", *job)
        self.assertEqual(done.stdout, "madeup3 madeup4\n")
        self.assertEqual(self.read_json("run/run.json")["command"][-2:], ["--token", "***"])
        self.assertNotIn("madeup", done.stderr + str(self.contents()))

        for mistake, status in ((("TOKEN=madeup5", "train"), 127), (("--token=madeup6",), 2)):
            self.assertIn("=***", self.call(*run, *mistake, status=status).stderr)

    def test_those_in_an_older_folder_are_not_shown(self):
        shutil.copytree(SAMPLES / "measure", self.folder / "run")
        with open(self.folder / "run/events.jsonl", "a") as events:
            for key, value in ("password", "madeup1"), ("name", "train --token madeup2"):
                label = {"type": "label", "process": 0, "key": key, "value": value}
                print(json.dumps({"timestamp": 1} | label), file=events)
        for command in "analyze", "compare":
            shown = str(self.result(command, "run", "--html", "page.html"))
            self.assertIn("train --token ***", shown)
            self.assertNotIn("madeup", shown + (self.folder / "page.html").read_text())
