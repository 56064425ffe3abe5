"""examples/sft.py fine-tunes a pretrained model under `measure` and under `run`.

The model is downloaded from the Hugging Face Hub. Its jobs mostly wait for their simulated GPUs, so
they run side by side. What `run` saves is judged in virtual time, by tests/unit.
"""

import json
import os
import re
import signal
import sys
from statistics import mean

from cli.harness import FOR_EVER, ROOT, Case, children_of
from frameworks.launching import ENV, FAILURES, WATTSHED

CARBON_G_PER_KWH = 400
MEASURE = ("measure", "--carbon", CARBON_G_PER_KWH)
RUN = ("run", "--slowdown", "5%", "--carbon", CARBON_G_PER_KWH)
JOB = (sys.executable, ROOT / "examples/sft.py", "--model", "distilbert/distilgpt2")
JOB += ("--only", "h.5.mlp.c_proj")
SHORT_STEPS, TUNED_STEPS = 10, 3
MIN_STEPS = 36  # by which the loss has fallen

# Sends the job's output to a file, which the test can read at any time.
REDIRECT = ("sh", "-c", 'exec "$@" >"$0.jsonl"')
# Keeps the simulated machine up after a command is killed, until its input is closed.
KEEP_MACHINE = ("sh", "-c", '"$@"; exec cat', "sh")


class Sft(Case):
    def start_job(self, name, command, steps, wrapper=()):
        return self.start(
            *(WATTSHED, "simulate", "--gpus", 1, "--", *wrapper),
            *(WATTSHED, *command, "-o", name, "--", *REDIRECT, name, *JOB, "--steps", steps),
            env=ENV,
        )

    def read_lines(self, name):
        """The whole lines so far of a file that a program may still be writing."""
        path = self.folder / name
        text = path.read_text() if path.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def logs(self, name):
        return [log for log in self.read_lines(f"{name}.jsonl") if "loss" in log]

    def losses(self, name):
        return [log["loss"] for log in self.logs(name)]

    def report(self, *command):
        """Returns what a command prints, as text and as JSON."""
        text = self.call(WATTSHED, *command).stdout
        return text, json.loads(self.call(WATTSHED, *command, "--json").stdout)

    def finish(self, job, status):
        _, stderr = job.communicate(timeout=200)
        self.assertEqual(job.returncode, status, stderr)
        self.assertNotRegex(stderr, FAILURES)

    def kill_run_once_tuned(self, job):
        def is_tuned():
            results = self.read_lines("killed/results.jsonl")
            has_steps = results and results[-1]["tuned"]["steps"] >= TUNED_STEPS
            return has_steps and self.count_lowered(0, "probe", "plan", run="killed")

        self.await_progress(job, "the folder has tuned steps", is_tuned)
        run = children_of(job.pid, "wattshed")[0]
        os.kill(run, signal.SIGKILL)

        steps = len(self.logs("killed")) + 2
        self.await_progress(job, "training has gone on", lambda: len(self.logs("killed")) >= steps)
        os.killpg(job.pid, signal.SIGTERM)
        self.finish(job, 128 + signal.SIGTERM)

    def assert_carbon(self, summary):
        self.assertGreater(summary["energy_j"], 0)
        self.assertAlmostEqual(summary["carbon_g"], summary["energy_j"] / 3.6e6 * CARBON_G_PER_KWH)

    def assert_compared(self, name):
        text, comparison = self.report("compare", "measured", name)
        self.assertEqual(comparison["work_unit"], "tokens")
        self.assertEqual([run["source"] for run in comparison["runs"]], ["measured", name])
        for run in comparison["runs"]:
            job = self.report("analyze", run["source"])[1]["job"]
            self.assertAlmostEqual(run["tokens_per_j"], job["tokens_per_j"])
            self.assertRegex(text, re.compile(rf" distilgpt2 .* {run['source']}$", re.M))

    def test_run_saves_and_accounts_with_the_same_losses_as_under_measure(self):
        # `run` is killed once it has tuned the job, so a shorter job shows how it ends by itself.
        killed = self.start_job("killed", RUN, FOR_EVER, KEEP_MACHINE)
        measured = self.start_job("measured", MEASURE, FOR_EVER)
        finished = self.start_job("finished", RUN, SHORT_STEPS)

        self.kill_run_once_tuned(killed)
        tuned = self.losses("killed")
        steps = max(len(tuned), MIN_STEPS)
        self.await_progress(
            measured, "as many steps are measured", lambda: len(self.logs("measured")) >= steps
        )
        measured.terminate()
        self.finish(measured, 128 + signal.SIGTERM)
        self.finish(finished, 0)

        with self.subTest("the losses fall, and are equal bit for bit"):
            losses = self.losses("measured")
            self.assertEqual(tuned, losses[: len(tuned)])
            self.assertEqual(self.losses("finished"), losses[:SHORT_STEPS])
            self.assertLess(mean(losses[MIN_STEPS - 10 : MIN_STEPS]), 0.85 * mean(losses[:10]))

        with self.subTest("both commands log joules_per_token"):
            for name in "measured", "finished", "killed":
                figures = [log.get("joules_per_token", 0) for log in self.logs(name)]
                self.assertGreater(max(figures), 0, name)

        with self.subTest("both summaries have the carbon, and `run` counts every token"):
            self.assert_carbon(self.read_json("measured/summary.json"))
            summary = self.read_json("finished/summary.json")
            self.assert_carbon(summary)
            self.assertEqual(summary["allowed_slowdown"], 0.05)
            self.assertEqual(summary["job"]["tokens"], self.logs("finished")[-1]["num_tokens"])

        with self.subTest("`compare` shows the runs side by side"):
            self.assert_compared("finished")
            self.assert_compared("killed")

        with self.subTest("`analyze` gives the killed run's saving and carbon"):
            self.assertFalse((self.folder / "killed/summary.json").exists())
            text, summary = self.report("analyze", "killed")
            self.assertGreaterEqual(summary["tuned"]["steps"], TUNED_STEPS)
            self.assert_saving_follows_from_steps(summary)
            self.assert_carbon(summary)
            self.assertRegex(text, r"saving +-?[\d.]+ .*of the energy")
