"""`run` around the C example, in real time. What it saves is in tests/unit/test_saving.c."""

import os
import signal
import sys
import unittest

from .harness import EXAMPLE, FOR_EVER, WATTSHED, Case, Machine

RUN = (WATTSHED, "run", "-o", "run")
SHORT_JOB = (EXAMPLE, 6, 2)


class Tuning(Case):
    def run_until_planned(self, folder, *options):
        def is_planned():
            return self.count_lowered(0, "plan", run=folder) >= 8

        simulate = (WATTSHED, "simulate", "--cache", "cache", "--totals", "totals.json", "--")
        command = (*simulate, WATTSHED, "run", "-o", folder, *options)
        _, stderr = self.run_until("a plan has lowered the clocks", is_planned, *command)
        return self.read_json(f"{folder}/summary.json"), stderr

    def test_the_example_follows_a_plan_and_starts_planned_the_second_time(self):
        job = ("--", EXAMPLE, FOR_EVER, 6, "<b>&")
        summary, stderr = self.run_until_planned("run", "--html", "run.html", *job)
        self.assertRegex(stderr, r"baseline .* ± .* J and .* ± .* s a step")
        self.assertEqual((summary["basis"], summary["obstacle"]), ("simulated", None))
        self.assert_saving_follows_from_steps(summary)
        for gpu in self.read_json("totals.json")["by_gpu"]:
            self.assertEqual((gpu["locked"], gpu["synchronisations"]), (False, 0))

        kinds = {row["kind"] for row in self.read_steps(rank=0)}
        self.assertLessEqual({"baseline", "probe", "plan"}, kinds)
        self.call(WATTSHED, "predict", "run/profile-1.csv", "run/plan-1.csv")
        page = (self.folder / "run.html").read_text()
        self.assertGreater(page.count("<svg"), 3)  # the plan's, and those of its power
        self.assertIn("&#60;b&#62;&#38;", page)

        self.assertTrue(self.run_until_planned("again", *job)[0]["tuning"]["reused_profile"])
        kinds = [row["kind"] for row in self.read_steps(0, run="again")]
        self.assertNotIn("probe", kinds[: kinds.index("plan")])

    def test_only_the_jobs_own_gpus_are_touched(self):
        simulate = (WATTSHED, "simulate", "--totals", "totals.json", "--")
        job = ("env", "CUDA_VISIBLE_DEVICES=3,1", *RUN, "--", EXAMPLE, FOR_EVER)
        self.run_until("it is probed", lambda: self.count_lowered(0, "probe"), *simulate, *job)
        touched = [gpu["setter_calls"] > 0 for gpu in self.read_json("totals.json")["by_gpu"]]
        self.assertEqual(touched, [False, True, False, True])

    def test_a_job_that_ends_by_itself_keeps_its_output_and_is_never_made_to_wait(self):
        simulate = (WATTSHED, "simulate", "--totals", "totals.json", "--")
        done = self.call(*simulate, *RUN, "--", EXAMPLE, 16)
        self.assertEqual(done.stdout, "trained 16 steps on 4 stages\n")
        for gpu in self.read_json("totals.json")["by_gpu"]:
            self.assertFalse(gpu["locked"])
            self.assertEqual(gpu["synchronisations"], 1)  # the example's own, as it ends


class SavingNothing(Case):
    """Whatever is wrong, the job finishes and one message says why nothing was saved."""

    def run_job(self, *options, job=SHORT_JOB, env=()):
        simulate = (WATTSHED, "simulate", "--totals", "totals.json", *options, "--")
        done = self.call(*simulate, "env", *env, WATTSHED, "run", "--", *job)
        self.assertIn("trained", done.stdout)
        self.assertFalse(any(gpu["locked"] for gpu in self.read_json("totals.json")["by_gpu"]))
        return done.stderr

    def test_no_driver(self):
        # An empty file hides a real driver too: the loader stops at it.
        (self.folder / "libnvidia-ml.so.1").touch()
        stderr = self.run_job(job=("echo", "trained"), env=[f"LD_LIBRARY_PATH={self.folder}"])
        self.assert_one_reason(stderr, "saving nothing: there is no NVIDIA driver")

    def test_a_driver_that_is_not_loaded(self):
        self.assert_one_reason(self.run_job("--fault", "nvmlInit*,code=9"), "driver is not loaded")

    @unittest.skipIf("asan" in str(WATTSHED), "Python cannot load a sanitized library")
    def test_no_gpu(self):
        script = "import wattshed; job = wattshed.Job(0, 1); job.step(); print('trained')"
        package = f"PYTHONPATH={WATTSHED.parent / 'python'}"
        stderr = self.run_job("--gpus", 0, job=(sys.executable, "-B", "-c", script), env=[package])
        self.assert_one_reason(stderr, "not running on an NVIDIA GPU")

    def test_a_driver_that_denies_the_daemon(self):
        stderr = self.run_job("--fault", "nvmlDevice*GpuLockedClocks,code=4", job=(EXAMPLE, 20))
        self.assert_one_reason(stderr, "only an administrator")
        self.assertIn("baseline", stderr)

    def test_a_failing_call(self):
        stderr = self.run_job("--fault", "nvmlDeviceGetTotalEnergyConsumption,after=0.5s")
        self.assert_one_reason(stderr, "nvmlDeviceGetTotalEnergyConsumption failed")

    def test_a_call_that_never_returns(self):
        fault = "nvmlDeviceGetClockInfo,hang,after=1s,gpu=1"
        self.assert_one_reason(self.run_job("--fault", fault, job=(EXAMPLE, 22)), "not answering")

    def test_a_driver_that_never_starts(self):
        stderr = self.run_job("--fault", "nvmlInit*,hang")
        self.assert_one_reason(stderr, "before the NVIDIA driver answered")

    def test_slurm_sets_the_clocks(self):
        self.assert_one_reason(self.run_job(env=["SLURM_GPU_FREQ=high"]), "--gpu-freq")

    def test_a_job_without_a_pipeline(self):
        self.assert_one_reason(self.run_job(job=("echo", "trained")), "no training steps")

    def test_a_job_too_short_to_learn(self):
        self.assert_one_reason(self.run_job(), "before it was learnt")


class Wrapping(Case):
    def setUp(self):
        super().setUp()
        self.env = Machine(self).env

    def test_streams_and_status_belong_to_the_job(self):
        done = self.call(*RUN, "sh", "-c", "cat; exit 7", input="data", status=7, env=self.env)
        self.assertEqual(done.stdout, "data")
        self.call(WATTSHED, "run", "sh", "-c", "kill -9 $$", status=137, env=self.env)
        done = self.call(WATTSHED, "run", "no-such-job", status=127, env=self.env)
        self.assert_one_reason(done.stderr, "cannot run no-such-job")

    def test_signals_are_passed_on(self):
        script = "trap 'exit 42' TERM; echo ready; while :; do sleep 0.05; done"
        run = self.start(*RUN, "--", "sh", "-c", script, env=self.env)
        self.assertEqual(run.stdout.readline(), "ready\n")
        run.send_signal(signal.SIGTERM)
        self.assertEqual(run.wait(10), 42)
        self.assertEqual(self.read_json("run/summary.json")["steps"], 0)

    def test_outputs_that_cannot_be_written_are_refused_before_the_job_runs(self):
        self.call(*RUN, "--", "true", env=self.env)
        for options, message in (
            (("-o", "run/run.json"), "is not a folder"),
            (("--html", "no/r.html"), "cannot write"),
        ):
            done = self.call(WATTSHED, "run", *options, "--", "echo", "ran", status=2, env=self.env)
            self.assertEqual(done.stdout, "")
            self.assertIn(message, done.stderr)

    def test_an_existing_sitecustomize_still_runs_and_nothing_heavy_is_imported(self):
        (self.folder / "sitecustomize.py").write_text("mine = True\n")
        script = (
            "import sys, sitecustomize\n"
            "print(sitecustomize.mine, sorted({'wattshed', 'torch', 'ctypes'} & set(sys.modules)))"
        )
        env = {**self.env, "PYTHONPATH": os.fspath(self.folder)}
        done = self.call(*RUN, "--", sys.executable, "-B", "-c", script, env=env)
        self.assertEqual(done.stdout, "True []\n")
