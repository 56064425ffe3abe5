"""Who may do what to a shared node's GPUs, tried by real users."""

import json
import time

from .harness import WATTSHEDD
from .node import ALICE, BOB, GROUP, OUTSIDER, Node, needs_root

DISPLAY_SERVER = {"user": 120, "group": 120, "extra_groups": []}


@needs_root
class Leases(Node):
    def test_only_the_group_is_served(self):
        self.start_daemon()
        self.lease(0, ALICE)
        self.lease(1, BOB)
        self.assertIn(f"add you to group {GROUP}", self.connect(OUTSIDER).hear())
        for command in ("status", "reset"):
            done = self.wattshed(command, who=OUTSIDER, status=1)
            self.assertIn("does not serve you", done.stderr)
        self.assertEqual(self.metric("clients_refused_total", reason="not_allowed"), 3)
        self.assertEqual([gpu["locked_mhz"] for gpu in self.gpus()], [900, 900, 0, 0])

    def test_a_gpu_has_one_lease(self):
        self.start_daemon()
        first = self.lease(0, ALICE)
        self.assertIn("already controls", self.refusal(0, BOB))
        self.assertIn("only one lease", first.ask("lease", gpu=self.uuids[1]))
        self.assertIn("needs a lease", self.connect(BOB).ask("clock", core_mhz=600))
        self.assertEqual(self.settings(0), (900, 400))
        first.close()
        self.await_settings(0, 0, 400)
        self.lease(0, BOB)

    def test_not_beside_another_users_process(self):
        self.start_daemon()
        self.occupy(0, ALICE)
        self.occupy(1, OUTSIDER, "draw")
        self.occupy(2, DISPLAY_SERVER, "draw")
        for gpu, who in ((0, BOB), (0, None), (1, BOB)):
            self.assertIn("another user's process", self.refusal(gpu, who))
        self.lease(0, ALICE)
        self.lease(2, BOB)

    def test_a_lease_ends_when_one_appears(self):
        self.start_daemon()
        client = self.lease(0, ALICE)
        self.assertEqual(client.ask("limit", limit_w=200), "done")
        process = self.occupy(0, BOB)
        self.assertIn("the lease has ended: another user's process", client.hear())
        self.assertEqual(self.settings(0), (0, 400))
        self.assertEqual(self.metric("leases_ended_total", reason="other_user"), 1)
        process.communicate()
        self.lease(0, ALICE)

    def test_nor_when_the_driver_does_not_say_who_is_there(self):
        self.start_daemon()
        client = self.lease(0, ALICE)
        self.meddle("fault", "nvmlDeviceGetComputeRunningProcesses_v2")
        self.assertIn("cannot tell who is using", client.hear())
        self.assertIn("cannot tell who is using", self.refusal(1, BOB))
        self.lease(1)

    def test_nobody_leaves_the_operators_ranges(self):
        self.configure(
            "[gpu]\nmin_core_clock = 900\nmin_power_limit = 200W\n"
            f"[{self.uuids[1]}]\nlocked_core_clock = 1.2GHz\nmax_power_limit = 300"
        )
        self.meddle("limit", 0, 312.5)
        self.start_daemon()
        for who in (ALICE, None):
            client = self.lease(0, who, mhz=0)
            self.assertIn("from 900 to 1410 MHz", client.ask("clock", core_mhz=885))
            self.assertIn("at least 200 W", client.ask("limit", limit_w=199))
            self.assertEqual(client.ask("limit", limit_w=400), "done")
            self.assertEqual(self.gpus()[0]["setter_calls"], 0)
            client.close()
            self.wait_until("it has ended", lambda: self.metric("gpu_leased") == 0)

        client = self.lease(1, BOB)
        self.assertIn("from 900 to 1200 MHz", client.ask("clock", core_mhz=1410))
        self.assertEqual(client.ask("limit", limit_w=350), "done")
        self.assertEqual(self.settings(1), (900, 300))
        client.close()
        self.await_settings(1, 1200, 400)

    def test_status_shows_leases_and_reset_ends_those_that_it_may(self):
        self.start_daemon()
        alices, bobs = self.lease(0, ALICE), self.lease(1, BOB, mhz=1200)
        text = self.wattshed("status", who=BOB).stdout
        self.assertRegex(text, rf"\n  0 .* user 61001, process {alices.process.pid}, .* 900 MHz\n")
        self.assertIn("Readings are simulated", text)
        leases = [
            gpu["lease"] for gpu in json.loads(self.wattshed("status", "--json").stdout)["by_gpu"]
        ]
        self.assertEqual([lease and lease["user"] for lease in leases], [61001, 61002, None, None])

        for words, status, reason in (
            (("--gpus", "0"), 1, "only root can end another user's lease"),
            (("--gpus", "1", "--for-job", "7", "--user", "0"), 1, "only root can say which job"),
            (("--gpus", "1,9"), 2, '"9" is not one of'),
            (("--after-job", "x"), 2, '"x" is not an id'),
        ):
            self.assertIn(reason, self.wattshed("reset", *words, who=BOB, status=status).stderr)
        self.assertEqual(self.metric("gpu_leased"), 2)

        self.wattshed("reset", "--gpus", self.uuids[1], who=BOB)
        self.assertEqual([gpu["locked_mhz"] for gpu in self.gpus()], [900, 0, 0, 0])
        self.assertEqual(self.wattshed("reset").stdout, "Reset 4 GPUs, and ended 1 lease.\n")
        self.assertEqual(self.settings(0), (0, 400))
        self.assertIn("user 0 has reset the GPU", alices.hear())
        self.assertIn("user 61002 has reset the GPU", bobs.hear())


@needs_root
class Limits(Node):
    def test_a_request_names_no_file_and_has_a_size(self):
        self.start_daemon()
        client = self.connect(ALICE)
        for name in ("../../log", f"{self.uuids[0]}/../x", "%n\x1b[2J", "é" * 300):
            self.assertIn("knows no GPU", client.ask("lease", gpu=name))
            self.assertNotIn("\x1b", client.reply["text"])
        self.assertEqual(list((self.machine.runtime / "journal").iterdir()), [])
        self.assertIn("at most 4096 bytes", client.ask("lease", gpu="x" * 4096))

        holder = self.lease(0, ALICE)
        holder.socket.sendall(b"[" * 5000)
        self.assertIn("at most 4096 bytes", holder.hear())
        self.assertEqual(self.settings(0), (0, 400))

    def test_connections(self):
        self.configure("connections_per_user = 2")
        self.start_daemon()
        first, _ = self.lease(0, ALICE), self.connect(ALICE)
        self.assertIn("at most 2 connections", self.connect(ALICE).hear())
        self.lease(1, BOB)
        first.close()
        self.wait_until("it has gone", lambda: self.metric("connections") == 2)
        self.lease(0, ALICE)

    def test_calls_without_a_lease(self):
        self.start_daemon()
        client = self.connect(ALICE)
        client.send("clock", times=1000, core_mhz=900)
        answered = 0
        while "needs a lease" in client.hear():
            answered += 1
        self.assertIn("at most 100 calls a second", client.reply["text"])
        self.assertGreaterEqual(answered, 99)
        self.lease(0, BOB)

    def test_a_holder_over_its_rate_is_made_to_wait(self):
        self.configure("requests_per_second = 20")
        self.start_daemon()
        client = self.lease(0, ALICE, mhz=0)
        began = time.monotonic()
        for _ in range(41):
            self.assertEqual(client.ask("clock", core_mhz=900), "done")
        self.assertGreater(time.monotonic() - began, 0.95)


class Settings(Node):
    def test_check_prints_what_is_in_force(self):
        self.configure(f"[{self.uuids[0]}]\nmax_power_limit = 0.3kW\n[gpu]\nmin_core_clock = 900")
        check = (WATTSHEDD, "--config", "wattshedd.ini", "--check")
        text = self.call(*check, env=self.env).stdout
        self.assertIn(f"{self.uuids[0]}]\nmin_core_clock = 900 MHz\nmax_power_limit = 300 W", text)
        (self.folder / "wattshedd.ini").write_text(text)
        self.assertEqual(self.call(*check, env=self.env).stdout, text)

    def test_a_daemon_with_a_mistake_in_its_settings_does_not_start_but_still_restores(self):
        self.start_daemon()
        self.lease(0)
        self.kill_daemon()
        self.configure("[gpu]\nmin_core_clock = 9OO")
        for mode in ((), ("--check",)):
            done = self.call(WATTSHEDD, "--config", "wattshedd.ini", *mode, env=self.env, status=2)
            self.assertIn('wattshedd.ini:8: min_core_clock "9OO"', done.stderr)
        self.call(WATTSHEDD, "--config", "wattshedd.ini", "--restore", env=self.env)
        self.assertEqual(self.settings(0), (0, 400))
