"""A shared node's daemon, when GPUs, clients, the disk or the daemon itself fail."""

import os
import signal
import subprocess
from pathlib import Path

from .harness import EXAMPLE, FOR_EVER, WATTSHED, children_of
from .node import Node


class Gpus(Node):
    def test_one_that_hangs_or_is_lost_stalls_no_other(self):
        self.start_daemon()
        hung, lost, healthy = (self.lease(gpu) for gpu in range(3))
        self.meddle("fault", "nvmlDevice*,hang,gpu=0")
        self.meddle("fault", "nvmlDevice*,code=15,gpu=1")
        hung.send("clock", core_mhz=600)
        self.assertIn("GPU is lost", lost.ask("clock", core_mhz=600))
        lost.close()
        self.assertEqual(healthy.ask("clock", core_mhz=600), "done")
        self.lease(3)

        self.await_health(503, "GPU 0: the driver has not answered")
        self.await_health(503, f"GPU 1: {self.uuids[1]} may still be locked")
        self.assertIsNone(self.metric("gpu_power_watts", gpu=0))
        self.assertEqual(self.metric("gpu_healthy", gpu=2), 1)
        self.assertEqual(self.metric("gpu_unrestored", gpu=1), 1)
        done = self.wattshed("reset", status=1)
        self.assertIn("GPU 0 is not reset: the NVIDIA driver is not answering", done.stderr)
        self.assertEqual([gpu["locked_mhz"] for gpu in self.gpus()], [900, 900, 0, 0])

        self.meddle("mend")
        self.await_settings(1, 0, 400)
        self.kill_daemon()
        self.start_daemon()
        self.assertEqual(self.settings(0), (0, 400))

    def test_one_that_hangs_from_the_start_or_only_in_its_sensors(self):
        self.meddle("fault", "nvmlDevice*,hang,gpu=0")
        self.meddle("fault", "nvmlDeviceGetHandleByUUID,hang")  # since it searches them all
        self.meddle("fault", "nvmlDeviceGetTotalEnergyConsumption,hang,gpu=1")
        self.start_daemon()
        self.lease(1).close()
        self.await_settings(1, 0, 400)
        self.lease(2)


class Clients(Node):
    def test_a_silent_one_loses_its_lease(self):
        self.configure(silence="1s")
        self.start_daemon()
        beating, silent = self.lease(0), self.lease(1)

        def has_outlasted_the_other():
            beating.send("beat")
            return self.settings(1) == (0, 400)

        self.wait_until("the silent one's GPU is restored", has_outlasted_the_other)
        self.assertEqual(beating.ask("clock", core_mhz=600), "done")
        self.assertIn("stopped or silent for 1 s", silent.hear())
        self.assertTrue(silent.reply["ask_again"])

    def test_requests_that_pile_up_collapse_to_the_newest(self):
        self.start_daemon()
        client = self.lease(0, mhz=0)
        self.machine.suspend(self.daemon.pid)
        for step in range(30):
            client.send("clock", core_mhz=600 + 15 * step)
            client.send("limit", limit_w=200 + step)
        self.daemon.send_signal(signal.SIGCONT)
        self.assertEqual([client.hear() for _ in range(60)], ["done"] * 60)
        self.assertEqual(self.settings(0), (1035, 229))
        self.assertEqual(self.gpus()[0]["setter_calls"], 2)


class Journal(Node):
    def entry(self, gpu):
        return self.machine.runtime / f"journal/{self.uuids[gpu]}.lease"

    def test_with_a_full_disk_nothing_is_changed_that_could_not_be_undone(self):
        if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
            self.skipTest("needs to mount a small disk")
        journal = self.machine.runtime / "journal"
        journal.mkdir(0o700)
        mount = 'mount -t tmpfs -o size=64k,mode=700 disk "$0" && exec "$@"'
        self.start_daemon("unshare", "--mount", "sh", "-c", mount, journal)
        early, late = self.lease(0), self.lease(1, mhz=0)
        filler = Path(f"/proc/{self.daemon.pid}/root{journal}/filler")
        self.assertRaises(OSError, filler.write_bytes, bytes(1 << 20))

        self.assertIn("No space left", late.ask("clock", core_mhz=900))
        self.wait_until("it is counted", lambda: self.metric("journal_failures_total") == 1)
        self.assertIn("No space left", early.ask("limit", limit_w=200))
        self.assertEqual(early.ask("clock", core_mhz=600), "done")
        self.assertEqual([gpu["setter_calls"] for gpu in self.gpus()], [2, 0, 0, 0])
        self.wait_until("so is each try", lambda: self.metric("journal_failures_total") >= 2)

        # Damage that cannot be mended ends the lease, while the daemon still knows what to undo.
        with (filler.parent / self.entry(0).name).open("r+") as entry:
            entry.write("junk")
        self.assertIn("the lease has ended: cannot write", early.hear())
        self.assertEqual(self.settings(0), (0, 400))
        filler.unlink()
        self.assertEqual(late.ask("clock", core_mhz=900), "done")

    def test_damage_is_mended_while_the_daemon_lives_and_reported_if_not(self):
        self.start_daemon()
        for gpu in (0, 1):
            self.assertEqual(self.lease(gpu).ask("limit", limit_w=200), "done")
        self.entry(0).write_text("{")
        self.wait_until("it is mended", lambda: "found_limit_mw" in self.entry(0).read_text())
        self.kill_daemon()
        self.entry(1).write_text("{")

        self.start_daemon()
        self.assertEqual([self.settings(0), self.settings(1)], [(0, 400), (0, 200)])
        self.await_health(503, "GPU 1: its journal entry was damaged")
        self.assertIn("GPU 1 is not reset", self.wattshed("reset", status=1).stderr)
        Path(f"{self.entry(1)}.damaged").unlink()
        self.await_health(200, "ok")


class Jobs(Node):
    def start_job(self, *options):
        self.start_daemon()
        command = (WATTSHED, "run", "-o", "run", *options, "--", EXAMPLE, FOR_EVER, 2)
        run = self.start(*command, env=self.env)
        self.await_leases(4)
        return run

    def await_leases(self, count):
        self.wait_until(f"there are {count} leases", lambda: self.metric("gpu_leased") == count)

    def test_a_job_goes_on_tuning_after_a_crash_or_a_pause(self):
        self.configure(silence="3s")
        run = self.start_job()
        self.kill_daemon()
        self.start_daemon()
        self.await_leases(4)

        rank = children_of(run.pid, EXAMPLE.name)[-1]
        self.addCleanup(os.kill, rank, signal.SIGKILL)
        self.machine.suspend(rank)
        self.wait_until("it is out", lambda: self.metric("leases_ended_total", reason="silent"))
        os.kill(rank, signal.SIGCONT)
        self.await_leases(4)
        self.wait_until("a clock is locked again", self.machine.is_locked)

    def test_a_budget_is_held_again_after_a_restart(self):
        def is_limited():
            return all(gpu["limit_w"] < 400 for gpu in self.gpus())

        run = self.start_job("--budget", "500W")
        self.wait_until("the limits are lowered", is_limited)
        self.stop_daemon(self.daemon)
        self.assertEqual([self.settings(gpu) for gpu in range(4)], [(0, 400)] * 4)
        self.start_daemon()
        self.wait_until("they are lowered again", is_limited)
        run.terminate()
        self.assertIn("until there is a new lease: wattshedd has stopped", run.communicate()[1])

    def test_a_job_plans_only_with_clocks_that_the_operator_allows(self):
        self.configure("[gpu]\nmin_core_clock = 1410")
        self.start_daemon()
        done = self.call(WATTSHED, "run", "-o", "run", EXAMPLE, 4, 2, env=self.env)
        self.assert_one_reason(done.stderr, "the operator's range leaves no choice")
