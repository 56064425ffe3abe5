"""The commands understand what version 1 of the daemon and the coordinator answered."""

import json
import os
import socket

from .harness import ROOT, WATTSHED, Case
from .site import Broker, Peer


def sample(name):
    return json.loads((ROOT / f"tests/compatibility/messages/{name}.json").read_text())


class Answers(Case):
    def ask_daemon(self, words, *answers):
        """Runs a command against a daemon that gives these answers, one to each connection."""
        path = self.folder / "daemon.sock"
        path.unlink(missing_ok=True)
        with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
            listener.settimeout(60)
            command = self.start(WATTSHED, *words, env=os.environ | {"WATTSHED_SOCKET": str(path)})
            for answer in answers:
                with listener.accept()[0] as connection:
                    connection.recv(4096)
                    connection.sendall(f"{json.dumps(answer)}\n".encode())
        return "".join(command.communicate()), command.returncode

    def test_a_daemons(self):
        status = sample("daemon_status")
        shown, code = self.ask_daemon(["status"], status)
        self.assertEqual(code, 0, shown)
        self.assertRegex(shown, r"0 +75 W +250 W +1200 MHz +250 W +200 W .* job 4711, .* 1200 MHz")
        self.assertIn("n0 is connected to site default, with a safe share of 400 W", shown)

        reset = ["reset", "--gpus", "0", "--after-job", "4711"]
        shown, code = self.ask_daemon(reset, status, sample("daemon_reset"))
        self.assertEqual(code, 0, shown)
        self.assertIn("ended 1 lease.\nJob 4711 used 158 J (simulated).", shown)

        shown, code = self.ask_daemon(["status"], status | {"version": 2})
        self.assertEqual(code, 1)
        self.assertIn("use one version", shown)

    def test_a_coordinators(self):
        broker = Broker(self, jetstream=False)
        coordinator = Peer(self, broker, "wattshed.default.status")

        def ask(answer):
            command = self.start(WATTSHED, "fleet", "status", "--nats", broker.url)
            coordinator.hear()
            coordinator.publish(coordinator.reply_to, answer)
            return "".join(command.communicate()), command.returncode

        shown, code = ask(sample("site_status"))
        self.assertEqual(code, 0, shown)
        for pattern in (r"1\.1(0*) kW|1,?100 W", r"slurm:4711 +1 .*250 W", r"n1 .*400 W"):
            self.assertRegex(shown, pattern)

        shown, code = ask(sample("site_status") | {"version": 2})
        self.assertEqual(code, 1)
        self.assertIn("use one version", shown)
