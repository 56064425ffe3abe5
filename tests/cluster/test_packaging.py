"""The files that put the daemon on a node."""

import json
import os
import re
import socket
import textwrap

from cli.harness import BUILD, ROOT, WATTSHEDD
from cli.node import ALICE, BOB, PACKAGING, PATIENCE_S, Node, needs_root

UNIT = PACKAGING / "systemd/wattshedd.service"


class Files(Node):
    def test_the_shipped_settings_are_right_with_every_key_in_use(self):
        sample = (PACKAGING / "wattshedd.ini").read_text()
        sample = sample.replace("= wattshed", "= 1234").replace("\n;", "\n")
        manifest = (PACKAGING / "kubernetes/daemonset.yaml").read_text()
        in_manifest = textwrap.dedent(re.search(r"ini: \|\n(.*?)---", manifest, re.DOTALL)[1])
        in_manifest = in_manifest.replace("\n;", "\n")
        self.configure()
        for text in (sample, in_manifest):
            self.assertIn("\nlisten = ", text)
            (self.folder / "wattshedd.ini").write_text(text)
            done = self.call(WATTSHEDD, "--config", "wattshedd.ini", "--check", env=self.env)
            for line in re.findall(r"^\w+ = .*", text, re.M):
                self.assertIn(line, done.stdout)

    def test_systemd_accepts_the_unit_and_rates_it_as_confined(self):
        unit = self.folder / UNIT.name
        unit.write_text(UNIT.read_text().replace("=wattshedd", f"={WATTSHEDD}"))
        self.assertNotIn(UNIT.name, self.call("systemd-analyze", "verify", unit).stderr)
        self.call("systemd-analyze", "security", "--offline=true", "--threshold=25", unit)

    def test_the_units_commands_report_readiness_and_restore_after_a_kill(self):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.settimeout(PATIENCE_S)
            manager.bind(str(self.folder / "notify"))
            self.env["NOTIFY_SOCKET"] = manager.getsockname()
            self.start_daemon()
            self.assertEqual(manager.recv(100), b"READY=1")
        self.assertEqual(self.lease(0).ask("limit", limit_w=200), "done")
        self.kill_daemon()
        program, *words = re.search(r"^ExecStopPost=(.*)", UNIT.read_text(), re.M)[1].split()
        self.call(BUILD / program, *words, env=self.env)
        self.assertEqual(self.settings(0), (0, 400))

    def test_the_pod_can_be_evicted_and_is_restarted_only_once_it_serves_no_gpu(self):
        manifest = (PACKAGING / "kubernetes/daemonset.yaml").read_text()
        self.assertRegex(manifest, r'nodeSelector:(\s+#.*)*\s+nvidia.com/gpu.deploy.client: "true"')
        probe = re.search(r"livenessProbe:\s+exec:\s+command: \[sh, -c, '(.*)'\]", manifest)[1]
        env = {**self.env, "PATH": f"{BUILD}:{self.env['PATH']}"}
        self.call("sh", "-c", probe, env=env, status=1)
        nats = f"nats = 127.0.0.1:{self.reserve_port()}"
        self.configure(f"[site]\n{nats}\nsafe_share = 40 W\nstate = {self.folder}/state")
        self.start_daemon()
        self.meddle("fault", "nvmlDevice*,code=15,gpu=0")
        self.wait_until("none fits its share", lambda: self.metric("gpu_healthy") == 0)
        self.call("sh", "-c", probe, env=env)
        self.meddle("fault", "nvmlDevice*,code=999")
        self.wait_until("it fails", lambda: self.start("sh", "-c", probe, env=env).wait() == 1)
        self.kill_daemon()

    @needs_root
    def test_the_units_capabilities_are_enough_to_tell_users_apart(self):
        kept = re.search(r"^CapabilityBoundingSet=CAP_(\w+)$", UNIT.read_text(), re.M)[1].lower()
        self.start_daemon("setpriv", "--no-new-privs", f"--bounding-set=-all,+{kept}")
        self.occupy(0, ALICE)
        self.assertIn("another user's process", self.refusal(0, BOB))
        self.lease(0, ALICE)


@needs_root
class Slurm(Node):
    def install(self, script):
        """Slurm gives its scripts no environment, so this one is told of the simulation."""
        wanted = {name: value for name, value in self.env.items() if name.startswith("WATTSHED_")}
        wanted |= {"WATTSHED_BIN": BUILD, "WATTSHED_JOB_LOG": self.folder / "jobs.jsonl"}
        wanted["LD_LIBRARY_PATH"] = self.env["LD_LIBRARY_PATH"]
        words = " ".join(f"{name}='{value}'" for name, value in wanted.items())
        path = self.folder / script
        path.write_text(f"#!/bin/sh\n{words} exec '{PACKAGING}/slurm/{script}'\n")
        path.chmod(0o755)
        return path

    def start_cluster(self):
        home = self.folder / "slurm"
        home.mkdir()
        for gpu in range(4):
            (home / f"nvidia{gpu}").symlink_to("/dev/null")
        (home / "gres.conf").write_text(f"Name=gpu File={home}/nvidia[0-3]\n")
        more = (
            f"Prolog={self.install('prolog.sh')}\nEpilog={self.install('epilog.sh')}\n"
            "SelectType=select/cons_tres\nGresTypes=gpu\nNodeName=DEFAULT Gres=gpu:4"
        )
        script = ROOT / "tests/frameworks/slurm.sh"
        self.shell = self.start(script, "sh", env={**os.environ, "MORE_SLURM_CONF": more})

    def type(self, command):
        """Returns the first line of its output."""
        print(command, file=self.shell.stdin, flush=True)
        return self.shell.stdout.readline().strip()

    def start_job(self):
        job = "echo started; until rm finish 2>/dev/null; do sleep 0.1; done"
        command = f"srun --time 2 -w node0 --gres gpu:2 sh -c '{job}' </dev/null 2>&1 &"
        while (line := self.type(command)) != "started":
            self.assertIn("srun: ", line)
            command = ""

    def finish_job(self):
        log = self.folder / "jobs.jsonl"
        log.write_text("")
        (self.folder / "finish").touch()
        self.wait_until("the epilog has run", lambda: log.read_text().endswith("\n"))
        return json.loads(log.read_text())

    def test_each_job_gets_clean_gpus_and_a_bill_and_a_node_that_is_not_clean_drains(self):
        def true_j():
            return sum(gpu["energy_j"] for gpu in self.gpus()[2:])

        self.meddle("fault", "reversed-minors")  # so Slurm's first two GPUs are 3 and 2
        self.start_daemon()
        self.start_cluster()
        stray, _ = self.lease(3), self.lease(0)
        submitted = true_j()
        self.start_job()
        started = true_j()
        self.assertIn("has reset the GPU", stray.hear())
        self.lease(2)
        self.assertEqual(self.metric("lease_info", slurm_job_id=1), 1)
        self.wait_until("it has used 200 J", lambda: true_j() > started + 200)

        record = self.finish_job()
        self.assertEqual([gpu["locked_mhz"] for gpu in self.gpus()], [900, 0, 0, 0])
        self.assertEqual(
            (record["user"], record["gpu_indices"], record["basis"]), (0, [2, 3], "simulated")
        )
        self.assertEqual((record["job"]["slurm_job_id"], record["job"]["complete"]), (1, True))
        self.assertGreater(record["job"]["energy_j"], 200 - 20)
        self.assertLess(record["job"]["energy_j"], true_j() - submitted + 20)

        self.start_job()
        started = true_j()
        self.kill_daemon()
        self.wait_until("it has used 100 J", lambda: true_j() > started + 100)
        job = self.finish_job()["job"]
        self.assertEqual((job["slurm_job_id"], job["complete"]), (2, True))
        self.assertGreater(job["energy_j"], 100 - 20)

        self.start_daemon()
        self.start_job()
        self.lease(3)
        self.meddle("fault", "nvmlDeviceResetGpuLockedClocks,gpu=3")
        self.assertIn("may still be locked", self.finish_job()["warnings"][0])
        self.wait_until("it drains", lambda: "drain" in self.type("sinfo -h -n node0 -o %T"))
        self.meddle("mend")
