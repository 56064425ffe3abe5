"""try, as a user meets it. Its statistics are judged in virtual time, by tests/unit."""

import json
import os
import shlex
import signal
import sys
from contextlib import suppress
from pathlib import Path

from .harness import EXAMPLE, ROOT, WATTSHED, Case

JOB = (sys.executable, "-S", Path(__file__).with_name("try_job.py"))
SIMULATE = (WATTSHED, "simulate", "--gpus", 1, "--no-daemon", "--")
ENV = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "PYTHONDONTWRITEBYTECODE": "1"}

# Prints its words to its log, and marks no steps.
ECHO = ("printf", r"[%s]\n")


class TryCase(Case):
    def try_(self, *arguments, status=0, env=ENV):
        return self.call(*SIMULATE, WATTSHED, "try", "-o", "t", *arguments, status=status, env=env)

    def result(self):
        return self.read_json("t/summary.json")

    def statuses(self):
        return [run["status"] for run in self.result()["runs"]]

    def started(self):
        path = self.folder / "started"
        return path.read_text().splitlines() if path.exists() else []

    def processes(self):
        """The names of those that work in the test's folder."""
        names = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "cwd").readlink() == self.folder.resolve():
                    names.append((process / "comm").read_text().strip())
        return names


class Trials(TryCase):
    def test_the_cheapest_is_recommended_and_compare_agrees(self):
        job = (*JOB, "counts", "compiles", "stubborn", "load={load}", "batch={batch}")
        options = "--vary", "load=1,0.2", "--vary", "batch=2", "--slowdown", "900%"
        done = self.try_(*options, "--margin", "50%", "--", *job, "--out", "{trial}")
        self.assertEqual(self.processes(), [])
        result = self.result()
        first, light, repeat = result["runs"]
        self.assertEqual((result["recommended"], result["work_unit"]), (1, "tokens"))
        self.assertEqual(light["settings"], {"load": "0.2", "batch": "2"})
        self.assertEqual((repeat["variant"], result["drift"]["run"]), (0, 2))
        self.assertEqual([run["exit_status"] for run in result["runs"]], [None] * 3)
        self.assertLess(first["steady_steps"], first["steps"])
        self.assertEqual((light["matched_loss"]["loss"], light["quality_loss"]), (2, 0))

        self.assertRegex(done.stdout, r"^Use load=0.2 batch=2. It takes .* less energy per token")
        self.assertEqual(shlex.split(done.stdout.splitlines()[2]), light["command"])
        self.assertEqual(light["command"][-4:], ["load=0.2", "batch=2", "--out", "{trial}"])
        self.assertIn("Use load=0.2 batch=2", (self.folder / "t/report.html").read_text())
        self.assertIn("trial 3 of 3: load=1 batch=2 again", done.stderr)

        sources = [run["source"] for run in result["runs"]]
        for folders in ["t"], sources:
            again = self.call(WATTSHED, "compare", *folders, "--json").stdout
            self.assertEqual(json.loads(again), result)
        summary = json.loads(self.call(WATTSHED, "analyze", sources[1], "--json").stdout)
        self.assertGreaterEqual(summary["job"]["steps"], light["steps"])

    def test_a_variant_that_fails_is_a_row_with_its_last_lines(self):
        env = ENV | {"API_KEY": "open-sesame"}
        job = *JOB, "mode={mode}", "steps=12"
        done = self.try_("--vary", "mode=oom,fail,ok", "--json", "--", *job, env=env)
        result = json.loads(done.stdout)
        oom, failed, short = result["runs"]
        self.assertEqual(self.statuses(), ["out-of-memory", "failed", "measured"])
        self.assertEqual((result["recommended"], short["exit_status"]), (2, 0))
        self.assertEqual((failed["exit_status"], failed["step_energy_j"]), (3, None))
        self.assertEqual(set(failed), set(short))
        self.assertEqual(failed["last_lines"], ["ValueError: the key *** is wrong"])
        self.assertEqual(
            oom["last_lines"], ["torch.OutOfMemoryError: CUDA out of memory.", *"45678"]
        )
        printed = self.call(WATTSHED, "compare", "t").stdout
        self.assertRegex(printed, r"\n +1 +mode=oom +out of memory\n +2 +mode=fail +failed with")
        self.assertIn("t/trial-2/output.log\n    ValueError", printed)

    def test_a_job_that_hangs_or_cannot_start_is_a_row_too(self):
        options = "--vary", "program=./missing,sleep", "--timeout", "1s"
        printed = self.try_(*options, "--", "{program}", 600, status=1).stdout
        self.assertEqual(self.statuses(), ["failed", "timed-out"])
        self.assertRegex(printed, "(?s)^No variant could be measured.*cannot run ./missing")
        self.assertEqual(self.processes(), [])

    def test_counts_of_tokens_stand_in_for_steps(self):
        self.try_("--vary", "steps=15", "--", *JOB, "counts", "unmarked", "steps={steps}")
        (run,) = self.result()["runs"]
        self.assertEqual((run["status"], run["step_time_s"]), ("measured", None))
        self.assertGreater(run["tokens_per_j"], 0)

    def test_a_gpu_without_readings_gives_no_figures(self):
        machine = *SIMULATE[:-1], "--fault", "stuck-sensor", "--"
        job = "--vary", "steps=45", "--", *JOB, "steps={steps}"
        self.call(*machine, WATTSHED, "try", "-o", "t", *job, status=1, env=ENV)
        self.assertEqual(self.statuses(), ["unmetered"])

    def test_steps_of_another_size_are_not_set_against_each_other(self):
        self.try_("--vary", "microbatches=8,2", "--", EXAMPLE, 30, "{microbatches}")
        result = self.result()
        self.assertEqual((result["work_unit"], result["recommended"]), ("steps", 0))
        self.assertEqual(result["runs"][1]["obstacle"], "other-work")


class Signals(TryCase):
    def start_until_hung(self, modes):
        job = *JOB, "stubborn", "steps=12", "mode={mode}"
        command = WATTSHED, "try", "-o", "t", "--vary", f"mode={modes}", "--", *job
        # The shell keeps the simulated machine up, whatever happens to try.
        script = 'trap : INT; sh -c \'echo $$ > pid; exec "$@"\' sh "$@"; echo status $?; exec cat'
        process = self.start(*SIMULATE, "sh", "-c", script, "sh", *command, env=ENV)
        self.await_progress(process, "it hangs", lambda: "hang" in "".join(self.started()))
        return process

    def test_ctrl_c_reports_what_has_finished_and_leaves_no_process(self):
        process = self.start_until_hung("ok,hang,never")
        os.killpg(process.pid, signal.SIGINT)
        printed = process.communicate(timeout=120)[0]
        self.assertEqual(self.processes(), [])
        self.assertEqual(self.statuses(), ["measured", "interrupted"])
        self.assertRegex(printed, "(?s)^Only mode=ok was .*1 of the 3 variants had no.*status 130")

    def test_no_process_outlives_a_try_that_is_killed(self):
        self.start_until_hung("hang")
        self.assertEqual(self.processes().count("sleep"), 2)
        os.kill(int((self.folder / "pid").read_text()), signal.SIGKILL)
        ours = ["cat", "signal-witness", "signal-witness", "wattshed"]
        self.wait_until("the job has gone", lambda: sorted(self.processes()) == ours)
        self.assertIn("interrupted", self.call(WATTSHED, "compare", "t").stdout)


class Words(TryCase):
    def echoed(self, varied, *words, folder="t"):
        self.done = self.try_("--vary", varied, "--", *ECHO, *words, status=1)
        logs = sorted(self.folder.glob(f"{folder}/trial-*/output.log"))
        return [
            [line[1:-1] for line in log.read_text().splitlines() if line.startswith("[")]
            for log in logs
        ]

    def test_values_stay_text(self):
        values = ["a b", "$(touch x);'\"", "", '{"a":[1,2],"b":"{v}"}', "1,2"]
        varied = "v=" + ",".join(values[:-1]) + r",1\,2"
        others = ["${v}", '{"k": {}}', "{epoch}-{step}", "{v"]
        echoed = self.echoed(varied, "{v}", "x={v}{v}", *others)
        self.assertEqual(echoed, [[value, f"x={value}{value}", *others] for value in values])
        self.assertEqual([run["settings"]["v"] for run in self.result()["runs"]], values)
        self.assertIn("v='a b': marked no steps", self.done.stdout)

    def test_an_empty_option_is_left_out(self):
        self.assertEqual(self.echoed("v=,--fast", "{v}", "end"), [["end"], ["--fast", "end"]])

    def test_each_trial_has_a_fresh_folder_in_place_of_a_real_one(self):
        words = (
            "{v}",
            "{trial}/a",
            "--output-dir",
            "real",
            "trainer.save_dir=real",
            "--data",
            "real",
        )
        for folder in "t", "t/attempt-2":
            output = f"{self.folder.resolve()}/{folder}/trial-1/output"
            wanted = ["1", f"{output}/a", "--output-dir", output, f"trainer.save_dir={output}"]
            self.assertEqual(
                self.echoed("v=1", *words, folder=folder), [[*wanted, "--data", "real"]]
            )
            self.assertEqual(os.listdir(output), [])
        self.assertEqual(self.result()["runs"][0]["command"][3:], list(words[1:]))

    def test_a_folder_that_a_shell_would_split_stays_out_of_its_script(self):
        job = "sh", "-c", "touch {trial}/ran", "{v}"
        try_ = WATTSHED, "try", "-o", "my runs", "--vary", "v=1"
        done = self.call(*SIMULATE, *try_, "--", *job, status=2)
        self.assertIn('write "$WATTSHED_TRIAL"', done.stderr)
        self.assertEqual(os.listdir(self.folder), ["my runs"])

    def test_secrets_reach_only_the_job(self):
        varied = "--vary", "password=hunter2", "--vary", "v=hunter3", "--vary", "batch=3"
        job = "sh", "-c", 'echo "$@" > got', "sh", "{password}", "--api-key", "{v}", "{batch}"
        done = self.try_(*varied, "--", *job, status=1)
        self.assertEqual((self.folder / "got").read_text(), "hunter2 --api-key hunter3 3\n")
        stored = [path.read_text() for path in self.folder.glob("t/**/*.*")]
        self.assertNotIn("hunter", "".join([done.stdout, done.stderr, *stored]))
        self.assertIn("password=*** v=*** batch=3", done.stdout)

    def test_mistakes_are_refused_before_anything_runs(self):
        many = "v=" + ",".join("abcdefghi")
        for arguments, fix in (
            (["--", "true"], "say what to vary"),
            (["--vary", "v", "--", "{v}"], "is not NAME=A,B"),
            (["--vary", "trial=1", "--", "{trial}"], "vary another name"),
            (["--vary", "v=1", "--vary", "v=2", "--", "{v}"], "gives v twice"),
            (["--vary", "v=1", "--", "true", "${v}"], "the command has no {v}"),
            (["--vary", "v=1", "--", "{v}", "--lr={lr}"], "add --vary lr=A,B"),
            (["--vary", "v=$(id)", "--", "bash", "-lc", "echo {v}"], "put env VALUE={v}"),
            (["--vary", many, "--vary", "w" + many[1:], "--", "{v}{w}"], "over 64 variants"),
            (["--vary", "v=1", "--margin", 0, "--", "{v}"], "--margin must be above zero"),
            (["--vary", "v=1", "--html", "no/page.html", "--", "{v}"], "cannot write no/page"),
        ):
            with self.subTest(fix):
                self.assertIn(fix, self.try_(*arguments, status=2).stderr)
                self.assertEqual(os.listdir(self.folder), [])

    def test_it_says_where_to_run_it(self):
        arguments = "--vary", "v=1", "--", "{v}"
        task = {"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "2"}
        self.assertIn("before the launcher", self.try_(*arguments, status=2, env=ENV | task).stderr)
        done = self.call(WATTSHED, "simulate", "--gpus", 0, WATTSHED, "try", *arguments, status=1)
        self.assertIn("on a node that has the job's GPUs", done.stderr)


class Stored(Case):
    def test_the_released_sample_gives_its_own_result(self):
        sample = ROOT / "tests/compatibility/try"
        stored = json.loads((sample / "summary.json").read_text())
        result = json.loads(self.call(WATTSHED, "compare", sample, "--json").stdout)
        self.assertEqual(result["recommended"], stored["recommended"])
        for run, wanted in zip(result["runs"], stored["runs"], strict=True):
            for key in "settings", "command", "status", "last_lines", "quality_loss":
                self.assertEqual(run[key], wanted[key])
            self.assertAlmostEqual(
                run["tokens_per_j"] or 0, wanted["tokens_per_j"] or 0, delta=0.02
            )
