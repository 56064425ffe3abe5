"""Ray's actors come under their driver's session, however Ray was started.

Each Ray has a network of its own, with only a loopback device, and its processes end with the test.
"""

import json
import os
import secrets
import socket
import sys
from pathlib import Path

import wattshed
from cli.harness import ROOT, Case
from frameworks.jobs import train_for
from frameworks.launching import ENV, FAILURES, WATTSHED
from frameworks.mark_log import record_ranks

SANDBOX = ("bwrap", "--dev-bind", "/", "/", "--proc", "/proc", "--unshare-net", "--unshare-pid")
SANDBOX += ("--die-with-parent", "--ro-bind", "nsswitch.conf", "/etc/nsswitch.conf")
START_RAY = f"""
"{sys.executable}" -m ray.scripts.scripts start --head --node-ip-address 127.0.0.1 --port 6379 \
    --num-cpus 0 --num-gpus 2 --object-store-memory 80000000 --no-monitor \
    --include-dashboard false --disable-usage-stats >&2 && exec "$@"
"""
DRIVER = (sys.executable, "-m", "frameworks.ray_job")


class Ray(Case):
    def setUp(self):
        super().setUp()
        # Even without usage statistics, Ray asks each cloud's metadata server where it is unless
        # this file exists, and reports that they are off unless it has no address for that.
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        # PyTorch's store would ask a name server for its peers' names.
        (self.folder / "nsswitch.conf").write_text("hosts: files\n")
        # Zeus installs AMD's binding, which fails without AMD's library in a way that stops Ray.
        (self.folder / "amdsmi.py").write_text("raise ImportError")
        self.path = [str(self.folder), str(ROOT / "tests")]
        self.env = {
            **{name: value for name, value in ENV.items() if not name.startswith("RAY_")},
            "HOME": str(self.folder),
            "PYTHONPATH": os.pathsep.join(self.path),
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_TMPDIR": str(self.folder),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps every address on loopback
        }

    def test_actors_of_an_earlier_cluster_are_slowed_and_their_losses_are_the_same(self):
        job = self.start(
            *(*SANDBOX, WATTSHED, "simulate", "--gpus", 2, "--totals", "totals.json", "--"),
            *("sh", "-c", START_RAY, "sh"),
            *(WATTSHED, "run", "--slowdown", "5%", "-o", "run", "--", *DRIVER, "train"),
            env=self.env,
        )
        self.await_progress(
            job,
            "both ranks have been slowed",
            lambda: all(self.count_lowered(rank, "probe", "plan", "paced") for rank in range(2)),
        )
        (self.folder / "stop").touch()
        _, stderr = job.communicate(timeout=200)
        self.assertEqual(job.returncode, 0, stderr)
        self.assertNotRegex(stderr, FAILURES)
        self.assertEqual(self.read_json("run/summary.json")["gpus"], 2)

        gpus, paths = zip(*self.read_json("workers.json"))
        self.assertEqual(sorted(gpus), ["0", "1"])
        self.assertEqual(paths, (self.path, ["/own", *self.path]))
        losses = [self.read_json(f"losses-{rank}.json") for rank in range(2)]
        plain = record_ranks(2, train_for, "ddp", len(losses[0]), hooked=False)
        self.assertEqual(losses, [run.result for run in plain])

    def test_an_actor_of_the_drivers_own_ray_is_recorded_though_the_job_sets_its_path(self):
        done = self.call(
            *(*SANDBOX, WATTSHED, "simulate", "--gpus", 2, "--"),
            *(WATTSHED, "measure", "-o", "run", "--", *DRIVER, "count", self.folder),
            env=self.env,
        )
        self.assertNotRegex(done.stderr, FAILURES)
        self.assertEqual(self.read_json("run/summary.json")["job"]["tokens"], 100)
        self.assertEqual(self.read_json("workers.json")[0][1], [str(self.folder)])


class Worker(Case):
    """A Python that is started with the variables that Ray gives a worker."""

    def session_of_worker(self, **node):
        driver = {"WATTSHED_SESSION": str(self.folder / "socket"), "WATTSHED_NO_CONTROL": None}
        env = {"PYTHONPATH": str(Path(wattshed.__file__).with_name("_boot")), **node}
        script = "import json, os, sys; print(json.dumps([dict(os.environ), list(sys.modules)]))"
        done = self.call(
            sys.executable, "-c", script, env={**env, "WATTSHED_DRIVER": json.dumps(driver)}
        )
        self.assertEqual(done.stderr, "")
        variables, modules = json.loads(done.stdout)
        self.assertEqual("wattshed._watcher" in modules, "WATTSHED_SESSION" in variables)
        return {name: value for name, value in variables.items() if "WATTSHED" in name}

    def test_it_takes_the_drivers_session_only_if_that_answers_and_else_keeps_its_nodes(self):
        node = {"WATTSHED_SESSION": "/node/socket", "WATTSHED_NO_CONTROL": "no daemon"}
        self.assertEqual(self.session_of_worker(), {})
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.folder / "socket"))
            self.assertEqual(self.session_of_worker(**node), node)
            listener.listen()
            self.assertEqual(
                self.session_of_worker(**node), {"WATTSHED_SESSION": listener.getsockname()}
            )
