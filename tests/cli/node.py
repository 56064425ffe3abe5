"""A shared node: simulated GPUs, their system daemon, and users with no privilege."""

import json
import os
import re
import shutil
import socket
import unittest
import urllib.error
import urllib.request

from .harness import MEDDLE, ROOT, WATTSHED, WATTSHEDD, Case, Machine

PACKAGING = ROOT / "packaging"
GROUP = 61000
ALICE = {"user": 61001, "group": GROUP, "extra_groups": []}
BOB = {"user": 61002, "group": 61002, "extra_groups": [61009, GROUP]}
OUTSIDER = {"user": 61003, "group": 61003, "extra_groups": [61009]}
PATIENCE_S = 60

needs_root = unittest.skipUnless(os.geteuid() == 0, "needs root, to be several users")


def fetch(url):
    """The status and the text, whatever proxy the environment names."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(url, timeout=PATIENCE_S) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as reply:
        with reply:
            return reply.code, reply.read().decode()


class Client:
    """A connection that a process of some user has made, which the test then speaks through."""

    def __init__(self, node, who):
        self.socket = socket.socket(socket.AF_UNIX)
        self.lines = self.socket.makefile()
        node.addCleanup(self.close)
        path = str(node.machine.runtime / "wattshedd.sock")
        self.process = node.start("cat", preexec_fn=lambda: self.socket.connect(path), **who)
        self.socket.settimeout(PATIENCE_S)

    def close(self):
        self.lines.close()
        self.socket.close()

    def send(self, kind, times=1, **fields):
        line = json.dumps({"version": 1, "type": kind, **fields}) + "\n"
        self.socket.sendall(times * line.encode())

    def hear(self):
        """The text of a trouble, or "done"."""
        self.reply = json.loads(self.lines.readline())
        return self.reply.get("text", self.reply["type"])

    def ask(self, kind, **fields):
        self.send(kind, **fields)
        return self.hear()


class Node(Case):
    def setUp(self):
        super().setUp()
        self.machine = Machine(self, "--no-daemon", "--switch-time", "0")
        self.env = self.machine.env
        self.log = self.folder / "log"
        self.daemon = None

        self.folder.chmod(0o755)
        self.machine.runtime.chmod(0o755)
        (self.machine.runtime / "gpus").chmod(0o666)
        for program in (WATTSHED, MEDDLE):
            shutil.copy(program, self.folder)
        self.uuids = [gpu["uuid"] for gpu in self.gpus()]

    def configure(self, more="", silence="1h"):
        path = self.folder / "wattshedd.ini"
        path.write_text(
            "[metrics]\nlisten = 127.0.0.1:0\ninterval = 50ms\n"
            f"[access]\ngroup = {GROUP}\nsilence = {silence}\n{more}\n"
        )
        path.chmod(0o644)

    def start_daemon(self, *wrapper):
        if not (self.folder / "wattshedd.ini").exists():
            self.configure()
        logged = ("sh", "-c", 'exec "$@" 2>log', "sh")
        self.log.write_text("")
        self.daemon = daemon = self.start(
            *logged, *wrapper, WATTSHEDD, "--config", "wattshedd.ini", env=self.env
        )
        self.addCleanup(self.stop_daemon, daemon)
        self.wait_until("it serves", lambda: "/metrics" in self.log.read_text() or daemon.poll())
        self.assertIsNone(daemon.poll(), self.log.read_text())
        self.url = re.search(r"(http://\S+)/metrics", self.log.read_text())[1]

    def stop_daemon(self, daemon):
        """Whatever a test has done to it, a daemon must not have crashed."""
        if daemon.returncode is None:
            daemon.terminate()
            self.assertEqual(daemon.wait(PATIENCE_S), 0, self.log.read_text())

    def kill_daemon(self):
        self.daemon.kill()
        self.daemon.wait()

    def meddle(self, *words):
        return self.call("./meddle", *words, env=self.env).stdout

    def occupy(self, gpu, who, how="compute"):
        process = self.start("./meddle", how, gpu, env=self.env, **who)
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def gpus(self):
        return [json.loads(line) for line in self.meddle("show").splitlines()]

    def settings(self, gpu):
        """The clock that a GPU is locked at, or 0, and its power limit."""
        state = self.gpus()[gpu]
        return state["locked_mhz"], state["limit_w"]

    def await_settings(self, gpu, *expected):
        self.wait_until(f"GPU {gpu} is at {expected}", lambda: self.settings(gpu) == expected)

    def connect(self, who=None):
        return Client(self, who or {})

    def lease(self, gpu, who=None, mhz=900, **fields):
        client = self.connect(who)
        self.assertEqual(client.ask("lease", gpu=self.uuids[gpu], **fields), "done")
        if mhz:
            self.assertEqual(client.ask("clock", core_mhz=mhz), "done")
        return client

    def refusal(self, gpu, who=None):
        return self.connect(who).ask("lease", gpu=self.uuids[gpu])

    def wattshed(self, *words, who=None, status=0):
        return self.call("./wattshed", *words, env=self.env, status=status, **(who or {}))

    def metric(self, name, **labels):
        """The sum of the samples that have these labels, or None if there are none."""
        values = [
            float(line.rpartition(" ")[2])
            for line in fetch(f"{self.url}/metrics")[1].splitlines()
            if re.match(rf"wattshed_{name}[{{ ]", line)
            and all(f'{label}="{value}"' in line for label, value in labels.items())
        ]
        return sum(values) if values else None

    def await_health(self, status, words):
        def is_so():
            found, text = fetch(f"{self.url}/healthz")
            return found == status and words in text

        self.wait_until(f"the health check says {words}", is_so)
