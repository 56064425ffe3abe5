"""Jobs under `run --pausable` in a live site."""

import math
import signal
import sys
import time

from .harness import BUILD, EXAMPLE, FOR_EVER, LEARNING_PATIENCE_S, ROOT, WATTSHED
from .site import GPUS, LIFETIME, OTHER_W, SAFE_W, Broker, Peer, Site

# It waits for each step. The example pipeline queues dozens of them, which no pause can recall.
LOOP = (BUILD / "example-mpi", FOR_EVER)
RUN = (WATTSHED, "run", "--pausable", "-o", "run", "--html", "run.html", "--")
NODES, TOP_W, LEAST_W = 3, GPUS * 400, GPUS * 100

LONG_STEPS = """
import wattshed, wattshed.sim
job = wattshed.Job(0, 1)
while True:
    job.step()
    wattshed.sim.charge("forward", 4)
"""


class Pausing(Site):
    def await_job(self, seconds=40, **wanted):
        def is_so():
            jobs = ({**job, **job["now"]} for job in self.status().get("jobs", []) if "now" in job)
            return any(wanted.items() <= job.items() for job in jobs)

        self.wait_until(f"a job has {wanted}", is_so, seconds)

    def await_power(self, limits_w):
        self.wait_until(f"all have {limits_w} W", lambda: set(self.moments[-1][1:]) == {limits_w})

    def pause(self):
        """Asks for less than the lowest limits add up to. Returns how many steps have been run."""
        self.announce(f"now,,{NODES * (LEAST_W + OTHER_W) - 20}\n")
        self.await_job(paused=True)
        return len(self.read_steps(0))

    def await_steps(self, seen, *kinds):
        def have_come():
            new = (row["kind"] for row in self.read_steps(0)[seen:])
            return all(kind in new for kind in kinds)

        self.wait_until(f"the steps are {kinds}", have_come)

    def finish(self, run, name):
        run.terminate()
        run.wait(30)
        (self.folder / "run").rename(self.folder / name)
        return self.read_json(f"{name}/summary.json")

    def claim_a_curve(self):
        run = self.logged("pipeline", *RUN, EXAMPLE, FOR_EVER, 3, env=self.machines[2].env)
        self.await_job(LEARNING_PATIENCE_S, curve="own")
        self.assertIsNotNone(self.finish(run, "pipeline")["predicted"])

    def pause_until_a_signal(self):
        ignoring = ("sh", "-c", 'trap "" USR2; exec "$@"', "sh")
        run = self.logged("loop", *RUN, *ignoring, *LOOP, env=self.machines[0].env)
        self.wait_until("it trains", lambda: self.read_steps(0))
        seen = self.pause()
        run.send_signal(signal.SIGUSR2)
        self.wait_until("it goes on", lambda: len(self.read_steps(0)) > seen + 6)
        self.announce("")

        site = self.finish(run, "loop")["site"]
        self.assertEqual(site["least_limit_w"], 100)
        for report in (self.log("loop"), (self.folder / "run.html").read_text()):
            self.assertRegex(report, f"{site['pauses']} pauses? took")
        self.call(WATTSHED, "analyze", "loop")

    def pause_on_two_nodes_until_the_event_ends(self):
        command = ["mpiexec.hydra", "-localhost", "127.0.0.1"]
        for machine in self.machines[:2]:
            own = (name for name in machine.env if name.startswith(("WATTSHED_", "LD_LIBRARY")))
            command += ["-n", 1, "env", *(f"{name}={machine.env[name]}" for name in own)]
            command += [*RUN, *LOOP, ":"]
        self.logged("nodes", *command[:-1])
        self.wait_until("it trains", lambda: self.read_steps(0))
        seen = self.pause()
        self.await_job(paused=True, gpus=2)
        self.announce("")
        self.await_steps(seen, "paused", "baseline")
        self.assertEqual(self.log("nodes").count("paused before step"), 1)

    def test_jobs_claim_their_curves_and_pause_when_the_lowest_limits_are_too_high(self):
        self.build(NODES, Broker(self).url)
        self.watch()
        for node in range(NODES):
            self.start_daemon(node)
        self.await_power(SAFE_W)
        self.serve("leader", NODES * (TOP_W + OTHER_W), *LIFETIME)
        self.await_power(TOP_W)

        self.claim_a_curve()
        self.pause_until_a_signal()
        self.pause_on_two_nodes_until_the_event_ends()


class Announced(Site):
    def train(self, gpu):
        env = self.machines[0].env | {"PYTHONPATH": str(ROOT / "python"), "LOCAL_RANK": str(gpu)}
        run = (WATTSHED, "run", "--pausable", "-o", f"run{gpu}", "--")
        self.logged(f"job{gpu}", *run, sys.executable, "-B", "-c", LONG_STEPS, env=env)

    def test_one_event_is_met_by_pauses_and_one_that_cannot_be_is_announced_once(self):
        """How early jobs pause is judged in virtual time, so here a slow host has some seconds."""
        self.build(1, Broker(self).url)
        self.watch_energy()
        self.start_daemon(0)
        leader = self.serve("leader", TOP_W + OTHER_W)
        self.await_log("n0", "connected")
        for gpu in range(GPUS):
            self.train(gpu)
        for run in ("run0", "run1"):
            self.wait_until("its steps are timed", lambda run=run: self.read_steps(0, run)[3:], 90)
        start_s, limit_w = math.ceil(time.time() + 20), LEAST_W + OTHER_W - 30
        self.announce(f"{start_s},{start_s + 10},{limit_w}\n+1h,+2h,{OTHER_W}\n")
        self.wait_until("it has ended", lambda: time.time() > start_s + 12, 90)
        leader.terminate()
        leader.communicate()

        self.report("--event=last", "--csv=windows.csv")
        verdicts = [row["verdict"] for row in self.read_rows("windows.csv") if row["limit_w"]]
        drawn_w = [self.energy_j(at_s, at_s + 1) + OTHER_W for at_s in range(start_s, start_s + 10)]
        self.assertGreater(verdicts.count("met"), 5)
        for verdict, power_w in zip(verdicts, drawn_w, strict=True):
            self.assertTrue(verdict != "met" or power_w <= limit_w)
        self.assertEqual(self.log("leader").count(f"the limit of {OTHER_W} W from"), 1)

    def test_a_job_that_queues_many_steps_tells_the_site_how_long_those_take(self):
        broker = Broker(self)
        self.build(1, broker.url)
        reports = Peer(self, broker, "wattshed.default.report.n0")
        self.start_daemon(0)
        self.await_log("n0", "connected")
        run = (WATTSHED, "run", "--pausable", "-o", "run", "--", EXAMPLE, FOR_EVER, 16)
        self.logged("job", *run, env=self.machines[0].env)

        def claimed_s():
            jobs = reports.hear()["jobs"]
            return max((job.get("claims", {}).get("stop_s", 0) for job in jobs), default=0)

        self.wait_until("it claims six of its steps of 1.3 s", lambda: claimed_s() > 6 * 1.3, 90)
