"""Jobs under several runs, in a container and beside a sidecar, in real time."""

import os
import signal
import sys
import unittest

from .harness import BUILD, EXAMPLE, FOR_EVER, ROOT, WATTSHED, Case, Machine, children_of, said

MPI_EXAMPLE = BUILD / "example-mpi"
RUN = (WATTSHED, "run", "-o", "run", "--")


class Mpi(Case):
    """Each rank has a simulated machine to itself."""

    def mpiexec(self, steps, *wrappers):
        command = ["mpiexec.hydra", "-localhost", "127.0.0.1"]
        for node, wrapper in enumerate(wrappers):
            machine = ("--gpus", 1, "--seed", node + 1, "--totals", f"node{node}.json")
            command += ["-n", 1, WATTSHED, "simulate", *machine, "--"]
            command += [*wrapper, MPI_EXAMPLE, steps, ":"]
        return command[:-1]

    def train(self, steps, *wrappers):
        done = self.call(*self.mpiexec(steps, *wrappers))
        self.assertEqual(done.stdout, f"trained {steps} steps on {len(wrappers)} ranks\n")
        return done.stderr

    def touched(self, nodes=2):
        gpus = [self.read_json(f"node{node}.json")["by_gpu"][0] for node in range(nodes)]
        self.assertFalse(any(gpu["locked"] for gpu in gpus))
        return [gpu["setter_calls"] > 0 for gpu in gpus]

    def test_one_run_steers_and_reports_for_all(self):
        stderr = self.train(80, *[(WATTSHED, "run", "--")] * 2)
        (folder,) = (self.folder / "wattshed-runs").iterdir()
        summary = self.read_json(folder / "summary.json")
        self.assertEqual((summary["gpus"], summary["steps"]), (2, 79))
        self.assertEqual(stderr.count(" steps on "), 1, stderr)
        self.assertEqual(self.touched(), [True, True])

    def test_under_measure_each_node_keeps_its_own_steps_and_only_tokens_known_to_be_its_own(self):
        measure = (WATTSHED, "measure", "-o", "run")
        stderr = self.train(6, (*measure, "--"), (*measure, "--label", "tokens=local", "--"))
        summaries = [self.read_json(f"run/task-{node}/summary.json") for node in range(2)]
        jobs = [summary["job"] for summary in summaries]
        self.assertEqual(
            [(job["steps"], job["tokens"]) for job in jobs], [(5, None), (5, 6 * 4096)]
        )
        self.assertIn("training", [phase["name"] for phase in summaries[1]["phases"]])
        self.assertEqual(stderr.count("tokens are left out"), 1)
        self.assertEqual(self.touched(), [False] * 2)

    def test_a_rank_outside_run_is_named(self):
        self.assert_one_reason(self.train(4, RUN, RUN, ()), "rank 2 is not under wattshed run")
        self.assertEqual(self.touched(3), [False] * 3)

    def test_without_a_run_above_rank_0_another_says_so(self):
        self.assert_one_reason(self.train(4, (), RUN), "rank 0 is not under wattshed run")
        self.assertEqual(self.touched(), [False] * 2)

    def test_another_nodes_trouble_is_told_with_its_host(self):
        stderr = self.train(4, RUN, ("env", "SLURM_GPU_FREQ=high", *RUN))
        self.assert_one_reason(stderr, f"rank 1, on {os.uname().nodename}: Slurm's --gpu-freq")
        self.assertEqual(self.read_json("run/summary.json")["gpus"], 2)


class Container(Case):
    def test_the_daemons_socket_is_all_that_it_needs(self):
        machine = Machine(self, "--no-daemon")
        machine.start_daemon()
        gpus = machine.env["WATTSHED_SIMULATION"]
        container = ("bwrap", "--unshare-all", "--cap-drop", "ALL", "--die-with-parent")
        container += ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
        container += ("--tmpfs", "/tmp", "--tmpfs", "/run", "--tmpfs", machine.runtime)
        container += ("--ro-bind", BUILD, BUILD, "--ro-bind", ROOT, ROOT)
        container += ("--bind", gpus, gpus, "--bind", self.folder, self.folder)
        container += ("--bind", machine.runtime / "wattshedd.sock", "/run/wattshed/wattshedd.sock")
        container += ("--unsetenv", "WATTSHED_RUNTIME_DIR")

        job = self.start(*container, *RUN, EXAMPLE, FOR_EVER, 2, env=machine.env)
        self.wait_until("the host's daemon locks a clock", machine.is_locked)
        self.assertTrue(machine.journal())
        job.kill()
        self.wait_until("the clocks are back", lambda: not machine.is_locked())


@unittest.skipIf("asan" in str(WATTSHED), "Python cannot load a sanitized library")
class Sidecar(Case):
    JOB = """
import os, subprocess, sys, wattshed.auto, wattshed.sim
subprocess.run([sys.executable, "-c", "import wattshed.auto"], check=True)
job = wattshed.Job(0, 1)
for _ in range(5):
    job.step()
    wattshed.sim.charge("forward", 0.05)
    if os.fork() == 0:
        sys.exit()
    os.wait()
print("trained", flush=True)
sys.stdin.read()
"""
    PYTHON = (sys.executable, "-B", "-c", JOB)

    def setUp(self):
        super().setUp()
        path = f"{BUILD}{os.pathsep}{os.environ['PATH']}"
        self.env = {**Machine(self).env, "PATH": path, "PYTHONPATH": str(BUILD / "python")}

    def train(self, *wrapper, **variables):
        done = self.call(*wrapper, *self.PYTHON, input="", env={**self.env, **variables})
        self.assertEqual(done.stdout, "trained\n")
        return done.stderr

    def test_it_reports_once_whatever_the_job_starts(self):
        stderr = self.train(WATTSHED_OPTIONS="--slowdown 2% -o 'my run'")
        self.assert_one_reason(stderr, "before it was learnt")
        summary = self.read_json("my run/summary.json")
        self.assertEqual((summary["steps"], summary["allowed_slowdown"]), (4, 0.02))

    def test_under_run_there_is_none(self):
        self.assert_one_reason(self.train(*RUN), "before it was learnt")
        self.assertEqual([path.name for path in self.folder.iterdir()], ["run"])

    def test_the_job_runs_on_if_it_cannot_start(self):
        for variables, reason in (
            ({"WATTSHED_OPTIONS": "--slowdown lots"}, '"lots" is not'),
            ({"WATTSHED_OPTIONS": "-o 'run"}, "No closing quotation"),
            ({"PATH": str(self.folder)}, "No such file"),
        ):
            stderr = self.train(**variables)
            self.assertIn(reason, stderr)
            self.assertEqual(stderr.count("saving nothing"), 1, stderr)

    def test_a_job_that_is_signalled_with_it_still_gets_its_report(self):
        job = self.start(*self.PYTHON, env={**self.env, "WATTSHED_OPTIONS": "-o run"})
        self.assertEqual(job.stdout.readline(), "trained\n")
        self.assertEqual(len(children_of(job.pid, "wattshed")), 1)
        os.killpg(job.pid, signal.SIGTERM)
        self.assert_one_reason(job.stderr.read(), "before it was learnt")
        self.assertEqual(self.read_json("run/summary.json")["gpus"], 1)


class NoSteps(Case):
    def test_the_first_task_says_so_while_the_job_still_runs(self):
        env = Machine(self).env
        second, first = (
            self.start(WATTSHED, "run", "--", "cat", env={**env, "SLURM_PROCID": task})
            for task in "10"
        )
        self.assertIn("no training steps seen in the first", first.stderr.readline())
        self.assertIsNone(first.poll())
        self.assertEqual(said(second.communicate()[1]), [])
