"""`run --budget` and the live sweep, with real processes and the real daemon.

How closely a budget is held, and what that costs, is judged in tests/unit/test_budget.c.
"""

import json
import os
import signal
import sys
from collections import defaultdict
from statistics import mean

from .harness import BUILD, EXAMPLE, MEDDLE, ROOT, WATTSHED, Case, Machine, children_of, said
from .node import Node

ENV = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "PYTHONDONTWRITEBYTECODE": "1"}

# It offers its group size too, which sets its load.
TRAINER = """
import pathlib, wattshed
from wattshed import sim
turns = pathlib.Path("run/turns.jsonl")
while not turns.exists() or turns.read_text().count("\\n") < 18:
    batch = wattshed.batch_begin(8, group_size=4, completion_length=64)
    sim.charge("forward", 0.4, load=batch.group_size / 8)
    wattshed.tokens(batch.group_size * 100)
print(*vars(wattshed.batch_begin(8, group_size=4, completion_length=64)).values())
"""

BUSY = "from wattshed import sim\nfor _ in range(%d): sim.charge('backward', 0.25)"

ORDINARY_USER = ("unshare", "--map-user=1234")
MPIEXEC = ("mpiexec.hydra", "-localhost", "127.0.0.1", "-n", 2)
MPI_LOOP = BUILD / "example-mpi"

# Otherwise the limit may rise above a GPU's share, if a slow host takes minutes.
STRICT = ("--violations", "0%")


class Budget(Case):
    def simulate(self, machine, *command, status=0, env=ENV):
        simulate = (WATTSHED, "simulate", "--totals", "totals.json", *machine, "--")
        done = self.call(*simulate, *command, status=status, env=env)
        self.totals = self.read_json("totals.json")
        self.assertFalse(any(gpu["locked"] for gpu in self.totals["by_gpu"]))
        return done

    def make_sudo(self):
        sudo = self.folder / "sudo"
        sudo.write_text('#!/bin/sh\n[ "$1" != -n ] || shift\nexec "$@"\n')
        sudo.chmod(0o755)
        return {"PATH": f"{self.folder}:{ENV['PATH']}", "SUDO_UID": ""}

    def limits(self):
        return [gpu["limit_w"] for gpu in self.totals["by_gpu"]]

    def test_a_short_pipeline_is_never_let_go_and_the_operators_limit_comes_back(self):
        run = (WATTSHED, "run", "--budget", "0.8kW", "-o", "run", "--", EXAMPLE, 20)
        done = self.simulate(["--power-limit", 350], *run)
        self.assertEqual(self.limits(), [350] * 4)
        self.assertIn("cost is unknown: a run of about", done.stderr)
        self.assertNotRegex(done.stderr, "was exceeded|Over budget", "one verdict is enough")
        summary = self.read_json("run/summary.json")
        budget = summary["budget"]
        self.assertEqual((summary["warnings"], budget["work_unit"]), ([], "steps"))
        self.assertGreater(budget["throttled_share"], 0)
        self.assertEqual((budget["over_budget"], budget["uncontrolled"]["time_s"]), (0, 0))
        self.assertIsNone(budget["work_per_s_change"]["value"])

    def test_a_budget_that_cannot_be_held_is_refused_before_the_job(self):
        run = (WATTSHED, "run", "--budget", 200, "-o", "run", "--", "touch", "ran")
        for machine, env, reason in (
            (["--fault", "mig"], {}, "MIG"),
            (["--fault", "nvmlInit*,code=9"], {}, "driver"),
            ([], {"CUDA_VISIBLE_DEVICES": ""}, "GPU"),
        ):
            variables = [f"{name}={value}" for name, value in env.items()]
            done = self.simulate(["--gpus", 1, *machine], "env", *variables, *run, status=1)
            self.assertRegex(
                done.stderr, f"not started, since its budget cannot be held: .*{reason}"
            )
            self.assertEqual([path.name for path in self.folder.iterdir()], ["totals.json"])

    def without_privilege(self, gpus, *command):
        """The user has another number, and so is not root, in a namespace of its own."""
        return self.simulate(["--gpus", gpus, "--no-daemon"], *ORDINARY_USER, *command)

    def test_an_ordinary_users_job_is_paused_and_follows_its_budget_file(self):
        (self.folder / "budget").write_text("400 W\n")
        run = (WATTSHED, "run", "--budget-file", "budget", "-o", "run", "--")
        done = self.without_privilege(2, *run, *MPIEXEC, MPI_LOOP, 15)
        self.assertRegex(said(done.stderr)[0], "by pausing .* needs privilege")
        self.assertRegex(said(done.stderr)[1], "not peaks, and cost more .* shortest window")
        self.assertRegex(done.stderr, "Pauses idled the GPUs for .*\n.* Pauses cost up to")
        budget = self.read_json("run/summary.json")["budget"]
        self.assertEqual((budget["lever"], budget["never_held"]), ("pause", False))
        self.assertGreater(budget["pauses"]["time_s"], 0)
        self.assertEqual([gpu["setter_calls"] for gpu in self.totals["by_gpu"]], [0, 0])

    def test_each_of_a_jobs_runs_pauses_its_own_ranks_where_slurm_sets_the_clocks(self):
        run = ("env", "SLURM_GPU_FREQ=high", WATTSHED, "run", "--budget", 400, "-o", "run", "--")
        done = self.simulate(["--gpus", 2], *MPIEXEC, *run, MPI_LOOP, 15)
        self.assertIn("--gpu-freq", done.stderr)
        for task in range(2):
            budget = self.read_json(f"run/task-{task}/summary.json")["budget"]
            self.assertEqual((budget["lever"], budget["node_share"]), ("pause", 0.5))

    def test_a_job_that_cannot_be_paused_runs_and_is_told_so(self):
        run = (WATTSHED, "run", "--budget", 120, "-o", "run", "--")
        done = self.without_privilege(1, *run, sys.executable, "-c", BUSY % 6)
        self.assertIn("the job marked nothing at which it could be paused", done.stderr)
        [warning] = self.read_json("run/summary.json")["warnings"]
        self.assertRegex(warning, "the budget is not held: the job has marked no step")

    def test_a_private_daemon_that_is_killed_is_replaced(self):
        machine = Machine(self, "--gpus", 1, "--no-daemon")
        env = {**machine.env, **self.make_sudo()}
        run = self.start(WATTSHED, "run", "--sudo", "--budget", 200, "--", "cat", env=env)

        def is_limited():
            return json.loads(self.call(MEDDLE, "show", env=env).stdout)["limit_w"] == 194

        self.wait_until("the job starts", lambda: children_of(run.pid, "cat"))
        self.assertTrue(is_limited())
        killed = children_of(run.pid, "wattshedd")
        for pid in killed:
            os.kill(pid, signal.SIGKILL)

        def is_replaced():
            return len(set(children_of(run.pid, "wattshedd")) - set(killed)) == len(killed)

        self.wait_until("another holds it", lambda: is_replaced() and is_limited())
        self.assertIn("another now holds the budget", run.communicate("", timeout=60)[1])
        self.assertFalse(is_limited() or machine.journal())

    def test_a_job_that_marks_nothing_is_held_from_its_start_and_keeps_its_status(self):
        job = ("sh", "-c", '"$0" show; "$@"; exit 7', MEDDLE, sys.executable, "-c", BUSY % 8)
        run = (WATTSHED, "run", "--budget", 200, "-o", "run")
        done = self.simulate(["--gpus", 1], *run, *job, status=7)
        self.assertAlmostEqual(json.loads(done.stdout)["limit_w"], 190, delta=10)
        readings = (float(row["power_w"] or 0) for row in self.read_rows("run/power.csv"))
        self.assertLess(next(watts for watts in readings if watts > 180), 200)
        self.assertEqual(self.limits(), [400])

    def test_a_private_daemon_that_starts_is_no_cause_for_a_warning(self):
        env = {**ENV, **self.make_sudo()}
        run = (WATTSHED, "run", "--sudo", "--budget", 200, *STRICT, "-o", "run")
        self.simulate(["--gpus", 1, "--no-daemon"], *run, sys.executable, "-c", BUSY % 2, env=env)
        summary = self.read_json("run/summary.json")
        self.assertEqual(summary["warnings"], [])
        self.assertLess(summary["max_reading_w"], 200)

    def test_each_task_gets_its_share_and_named_gpus_count_too(self):
        env = ("env", "RANK=0", "WORLD_SIZE=2", "CUDA_VISIBLE_DEVICES=0")
        run = (WATTSHED, "run", "--budget", 800, *STRICT, "--gpus", "2", "-o", "run")
        self.simulate(["--gpus", 3], *env, *run, sys.executable, "-c", BUSY % 6)
        summary = self.read_json("run/task-0/summary.json")
        self.assertEqual((summary["gpus"], summary["budget"]["node_share"]), (2, 0.5))
        self.assertLess(summary["max_reading_w"], 200)
        touched = [gpu["setter_calls"] > 0 for gpu in self.totals["by_gpu"]]
        self.assertEqual(sorted(touched), [False, True, True])

    def test_tasks_that_see_the_same_gpus_deal_them_out(self):
        task = 'RANK=$0 LOCAL_RANK=$0 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 exec "$@"'
        both = f"sh -c '{task}' 0 \"$@\" & sh -c '{task}' 1 \"$@\"; wait"
        run = (WATTSHED, "run", "--budget", 600, *STRICT, "-o", "run")
        self.simulate(["--gpus", 2], "sh", "-c", both, "sh", *run, sys.executable, "-c", BUSY % 6)
        for name in "task-0", "task-1":
            summary = self.read_json(f"run/{name}/summary.json")
            self.assertEqual((summary["gpus"], summary["warnings"]), (1, []))
            self.assertAlmostEqual(summary["max_reading_w"], 285, delta=15)

    def test_a_node_takes_the_share_of_its_ranks(self):
        job = f"import wattshed\njob = wattshed.Job(0, 2)\n{BUSY % 8}"
        self.simulate(
            ["--gpus", 1], WATTSHED, "run", "--budget", 500, "-o", "run", sys.executable, "-c", job
        )
        budget = self.read_json("run/summary.json")["budget"]
        self.assertEqual(budget["node_share"], 0.5)
        self.assertGreater(budget["throttled_share"], 0)

    def test_a_launchers_count_of_nodes_divides_the_budget_from_the_start(self):
        for name, nodes in enumerate(["--nnodes 4", "--nnodes=2:4", "--num_machines=4"]):
            run = (WATTSHED, "run", "--budget", 800, "-o", name, "--")
            self.simulate(["--gpus", 1], *run, "sh", "-c", "sleep 0.2", *nodes.split())
            self.assertEqual(self.read_json(f"{name}/summary.json")["budget"]["node_share"], 0.25)

    def test_a_sidecar_holds_the_budget_too(self):
        env = {**ENV, "WATTSHED_OPTIONS": "--budget 200 -o run"}
        env["PATH"] = f"{WATTSHED.parent}:{env['PATH']}"
        script = f"import wattshed.auto\n{BUSY % 6}; wattshed.tokens(5)"
        self.simulate(["--gpus", 1], sys.executable, "-c", script, env=env)
        summary = self.read_json("run/summary.json")
        self.assertEqual(summary["budget"]["work_unit"], "tokens")
        self.assertGreater(summary["budget"]["throttled_share"], 0)

    def test_a_damaged_budget_file_keeps_the_budget_and_a_killed_run_gives_the_gpus_back(self):
        machine = Machine(self, "--gpus", 1)
        budget = self.folder / "budget"
        budget.write_text("200 W\n")
        run = (WATTSHED, "run", "--budget-file", budget, "--", sys.executable, "-c", BUSY % 400)
        process = self.start(*run, env={**ENV, **machine.env, "PYTHONPATH": ENV["PYTHONPATH"]})
        self.wait_until("it is throttled", machine.is_locked)
        budget.write_text("lots")
        self.assertIn("the budget stays as it was: ", process.stderr.readline())
        self.assertTrue(machine.journal())
        self.assertEqual(json.loads(machine.journal()[0].read_text())["found_limit_mw"], 400000)
        [job] = children_of(process.pid, os.path.basename(sys.executable))
        process.kill()
        self.wait_until("it is restored", lambda: not machine.journal() and not machine.is_locked())
        os.kill(job, signal.SIGTERM)

    def test_without_clocks_it_says_why_and_still_runs_the_job(self):
        # Even an idle GPU exceeds this budget, however long the host takes to start the job.
        run = (WATTSHED, "run", "--budget", 50, "--steer", "concurrency", "-o", "run", "--json")
        fault = ["--gpus", 1, "--fault", "mig"]
        done = self.simulate(fault, *run, sys.executable, "-c", BUSY % 6)
        warnings = [line for line in said(done.stderr) if "warning" in line]
        self.assertEqual(len(warnings), 2, done.stderr)
        self.assertIn("MIG", warnings[0])
        self.assertIn("nothing was steered", warnings[1])
        self.assertGreater(self.read_json("run/summary.json")["budget"]["over_budget"], 0.5)

    def test_mistakes_stop_it_before_the_job(self):
        for options, reason in (
            ("--steer concurrency", "need --budget"),
            ("--budget 1 --steer concurrency --dry-run", "does not go with --dry-run"),
            ("--budget 1 --interval 1ms", "--interval must be"),
            ("--budget 0", "above 0 W"),
            ("--budget 1 --steer group-size", "change what is learned"),
            ("--budget 1 --gpus 1,,2", "is not a GPU"),
            ("--budget 1 --policy p.json", "needs --steer"),
            ("--budget 1 --budget-file b", "not both"),
            ("--budget-file missing", "missing"),
            ("--budget-file .", "plain file"),
        ):
            done = self.call(WATTSHED, "run", *options.split(), "--", "touch", "ran", status=2)
            self.assertIn(reason, done.stderr)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_a_live_sweep_moves_the_levers_that_a_trainer_offers(self):
        levers = ("--levers", "group-size,completion-length", "--rounds", 3, "--turn", 0.3)
        sweep = (WATTSHED, "control", "sweep", *levers, "-o", "run", "--")
        done = self.simulate(["--gpus", 1], *sweep, sys.executable, "-c", TRAINER)
        self.assertEqual(done.stdout, "8 4 64\n")
        self.assertEqual(self.totals["by_gpu"][0]["setter_calls"], 0)
        group, length = self.read_json("run/summary.json")["sweep"]["levers"]
        self.assertEqual([setting["setting"] for setting in group["settings"]], [2, 4, 8])
        self.assertEqual([setting["setting"] for setting in length["settings"]], [16, 32, 64])
        self.assertGreater(group["mean_drop"]["value"], 0)

        # The tokens show which group size the trainer really used. It ignores the length.
        turns = (self.folder / "run/turns.jsonl").read_text().splitlines()
        rates = defaultdict(list)
        for turn in map(json.loads, turns):
            tokens_a_batch = 100 * (turn["setting"] if turn["lever"] == "group-size" else 4)
            self.assertEqual(turn["tokens"], tokens_a_batch)
            rates[turn["lever"], turn["setting"]].append(turn["tokens"] / turn["seconds"])
        for lever in group, length:
            lowest, _, highest = (rates[lever["lever"], at["setting"]] for at in lever["settings"])
            drop = mean(1 - low / high for low, high in zip(lowest, highest, strict=True))
            self.assertAlmostEqual(lever["throughput_drop"]["value"], drop, places=3)


class StoppedRun(Node):
    def test_the_daemon_keeps_its_limit_for_the_job_that_goes_on(self):
        self.configure(silence="0.3s")
        self.start_daemon()
        env = {**self.env, "CUDA_VISIBLE_DEVICES": "0"}
        run = self.start(WATTSHED, "run", "--budget", 200, "--", "cat", env=env)
        self.wait_until("the job starts", lambda: children_of(run.pid, "cat"))
        self.addCleanup(os.kill, run.pid, signal.SIGCONT)
        self.machine.suspend(run.pid)

        self.lease(1)
        self.wait_until("a later lease is out", lambda: self.settings(1) == (0, 400))
        self.assertEqual(self.settings(0), (0, 194))
