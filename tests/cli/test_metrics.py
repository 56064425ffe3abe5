"""A shared node's metrics and its health check."""

import json
import os
import resource
import socket
import time
from pathlib import Path

from .harness import EXAMPLE, WATTSHED
from .node import ALICE, BOB, Node, fetch, needs_root


class Metrics(Node):
    def await_energy(self, gpu, **labels):
        """Until a job has been charged for more than it has so far."""
        before = self.metric("job_energy_joules_total", gpu=gpu, **labels) or 0
        self.wait_until(
            "it is charged",
            lambda: (self.metric("job_energy_joules_total", gpu=gpu, **labels) or 0) > before,
        )

    @needs_root
    def test_energy_is_charged_to_whoever_has_a_gpu_alone(self):
        for gpu, who in ((0, ALICE), (1, ALICE), (1, BOB)):
            self.occupy(gpu, who)
        self.start_daemon()
        self.await_energy(0, user=ALICE["user"], slurm_job_id="", basis="simulated")
        self.await_energy(0)
        self.assertIsNone(self.metric("job_energy_joules_total", gpu=1))
        self.assertIn("no job on", self.connect(BOB).ask("saving", gpu="0", added_j=5))
        self.assertEqual(self.connect(ALICE).ask("saving", gpu="0", added_j=5), "done")
        self.assertEqual(self.metric("job_saved_joules", user=ALICE["user"]), 5)

    def test_a_jobs_bill_has_all_its_energy_and_its_saving_despite_a_restart(self):
        def true_j():
            return sum(gpu["energy_j"] for gpu in self.gpus())

        self.start_daemon()
        self.wait_until("it reads", lambda: self.metric("gpu_energy_joules_total", gpu=3))
        before_prolog = true_j()
        self.wattshed("reset", "--for-job", 42, "--user", os.geteuid())
        after_prolog = true_j()
        self.call(WATTSHED, "run", "-o", "run", EXAMPLE, 14, env=self.env)
        saved_j = self.read_json("run/summary.json")["saved_j"]
        self.wait_until(
            "the saving is known",
            lambda: abs((self.metric("job_saved_joules") or 0) - saved_j) < 0.01,
        )
        self.stop_daemon(self.daemon)
        time.sleep(0.5)
        self.start_daemon()

        before_epilog = true_j()
        job = json.loads(self.wattshed("reset", "--after-job", 42, "--json").stdout)["job"]
        lag_j = 4 * 100 * 0.1  # four idle GPUs, for a step of their counters
        self.assertGreater(job["energy_j"], before_epilog - after_prolog - lag_j)
        self.assertLess(job["energy_j"], true_j() - before_prolog + lag_j)
        self.assertAlmostEqual(job["saved_j"], saved_j, delta=0.01)
        margin_j = self.read_json("run/summary.json")["saved_margin_j"]
        self.assertAlmostEqual(job["saved_margin_j"], margin_j, delta=0.01)
        self.assertAlmostEqual(self.metric("job_saved_margin_joules"), margin_j, delta=0.01)
        self.assertTrue(job["complete"])

    def test_readings_that_stop_fail_the_health_check_and_are_left_out(self):
        self.meddle("fault", "nvmlDeviceGetTotalEnergyConsumption,code=3,gpu=1")
        self.start_daemon()
        self.await_health(200, "ok")
        self.wait_until(
            "power is integrated",
            lambda: self.metric("gpu_energy_joules_total", gpu=1, source="integrated"),
        )
        self.meddle("fault", "stuck-sensor,gpu=0")
        self.await_health(503, "GPU 0: its readings stopped")
        self.assertGreater(self.metric("gpu_reading_age_seconds", gpu=0), 3)
        self.assertIsNone(self.metric("gpu_power_watts", gpu=0))
        self.assertIn("trouble: its readings stopped", self.wattshed("status").stdout)
        self.assertEqual(fetch(f"{self.url}/log")[0], 404)

    def test_idle_connections_take_no_descriptors_that_leases_need(self):
        self.start_daemon()
        port = int(self.url.rpartition(":")[2])
        idlers = [socket.create_connection(("127.0.0.1", port)) for _ in range(120)]
        descriptors = Path(f"/proc/{self.daemon.pid}/fd")
        self.wait_until("some are taken", lambda: len(list(descriptors.iterdir())) > 50)
        self.lease(0)
        self.assertLess(len(list(descriptors.iterdir())), 100)
        for idler in idlers:
            idler.close()
        self.assertEqual(self.metric("gpu_leased"), 1)

    def test_a_scrape_waits_in_silence_while_there_are_no_descriptors(self):
        self.start_daemon()
        usual = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.prlimit(self.daemon.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
        with socket.create_connection(("127.0.0.1", int(self.url.rpartition(":")[2])), 60) as early:
            early.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            time.sleep(0.1)
            resource.prlimit(self.daemon.pid, resource.RLIMIT_NOFILE, usual)
            self.assertIn(b" 200 ", early.recv(100))
        self.assertEqual(self.log.read_text().count("accept"), 0)
