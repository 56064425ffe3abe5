"""Whoever is killed, no clock stays locked; and only the privileged change one."""

import json
import os
import pwd
import shutil
import signal
import socket
import time
import unittest
from pathlib import Path

from .harness import BUILD, EXAMPLE, TOP_MHZ, WATTSHED, WATTSHEDD, Case, Machine, children_of

is_root = os.geteuid() == 0


class Killing(Case):
    def start_job(self, machine, *options, steps=26):
        """Returns once a probe has locked the clocks."""
        run = self.start(
            WATTSHED, "run", "-o", "run", *options, "--", EXAMPLE, steps, env=machine.env
        )
        self.wait_until("a clock is locked", machine.is_locked)
        return run

    def assert_restored(self, machine):
        self.wait_until("the journal is empty", lambda: not machine.journal(), 10)
        self.assertEqual(machine.clocks(), [TOP_MHZ] * 4)

    def assert_finishes(self, run, reason):
        stdout, stderr = run.communicate(timeout=60)
        self.assertEqual((run.returncode, stdout), (0, "trained 26 steps on 4 stages\n"))
        self.assert_one_reason(stderr, reason)

    def start_with_private_daemon(self):
        machine = Machine(self, "--no-daemon")
        sudo = self.folder / "sudo"
        sudo.write_text('#!/bin/sh\n[ "$1" = -n ] && shift\nexec "$@"\n')
        sudo.chmod(0o755)
        machine.env["PATH"] = f"{self.folder}:{machine.env['PATH']}"
        machine.env.pop("SUDO_UID", None)
        return machine, self.start_job(machine, "--sudo")

    def test_the_job(self):
        machine = Machine(self)
        run = self.start_job(machine)
        os.kill(children_of(run.pid, EXAMPLE.name)[0], signal.SIGKILL)
        self.assertEqual(run.wait(20), 137)
        self.assert_restored(machine)

    def test_run_alone_and_the_job_goes_on(self):
        machine = Machine(self)
        run = self.start_job(machine)
        run.kill()
        self.assert_restored(machine)
        self.assertEqual(run.stdout.readline(), "trained 26 steps on 4 stages\n")
        self.assertIn("baseline", (self.folder / "run/steps.csv").read_text())

    def test_the_system_daemon_which_then_restarts(self):
        machine = Machine(self, "--no-daemon")
        daemon = machine.start_daemon()
        self.assertIn("another wattshedd", self.call(WATTSHEDD, status=1, env=machine.env).stderr)
        run = self.start_job(machine)
        # A probe unlocks between steps, so freeze the daemon at a moment when it has not.
        machine.suspend(daemon.pid)
        while not machine.is_locked():
            daemon.send_signal(signal.SIGCONT)
            self.wait_until("a clock is locked", machine.is_locked)
            machine.suspend(daemon.pid)
        daemon.kill()
        self.assert_finishes(run, "wattshedd has stopped (if a clock stays locked")
        self.assertTrue(machine.is_locked())
        self.assertGreater(self.read_json("run/summary.json")["baseline"]["energy_j"]["value"], 490)

        again = self.start(WATTSHEDD, env=machine.env)
        self.assertIn("restored", again.stderr.readline() + again.stderr.readline())
        self.assert_restored(machine)

    def test_a_daemon_that_is_asked_to_stop(self):
        machine = Machine(self, "--no-daemon")
        daemon = machine.start_daemon()
        self.start_job(machine)
        daemon.terminate()
        self.assertEqual(daemon.wait(10), 0)
        self.assert_restored(machine)

    def test_the_serving_half_of_a_private_daemon(self):
        machine, run = self.start_with_private_daemon()
        os.kill(children_of(run.pid, "wattshedd")[1], signal.SIGKILL)
        self.assert_restored(machine)
        self.assert_finishes(run, "wattshedd has stopped")

    def test_all_of_a_private_daemon(self):
        machine, run = self.start_with_private_daemon()
        os.killpg(children_of(run.pid, "wattshedd")[0], signal.SIGKILL)
        self.assert_restored(machine)
        self.assert_finishes(run, "wattshedd has stopped")

    def test_a_private_daemon_whose_serving_half_is_slow_to_die(self):
        machine, run = self.start_with_private_daemon()
        watching, serving = children_of(run.pid, "wattshedd")
        os.kill(serving, signal.SIGSTOP)
        os.kill(watching, signal.SIGKILL)
        self.wait_until("run has reaped it", lambda: not os.path.exists(f"/proc/{watching}"))
        time.sleep(1)
        self.assertTrue(machine.journal())
        os.kill(serving, signal.SIGKILL)
        self.assert_restored(machine)

    def test_run_and_its_job_together(self):
        machine, run = self.start_with_private_daemon()
        self.assertNotIn(run.pid, map(os.getsid, children_of(run.pid, "wattshedd")))
        os.killpg(run.pid, signal.SIGKILL)
        self.assert_restored(machine)
        self.wait_until("the daemon has gone", lambda: not list(machine.runtime.glob("*.sock")), 10)


class StaleLeases(Case):
    def hold_lease(self, machine, *wrapper):
        """Returns a private daemon that has locked a GPU's clock."""
        daemon = self.start(*wrapper, WATTSHEDD, "--private", env=machine.env)
        client = socket.socket(socket.AF_UNIX)
        self.addCleanup(client.close)
        client.connect(daemon.stdout.readline().strip())
        self.uuid = next(iter(machine.gpus()))
        for request in ({"type": "lease", "gpu": self.uuid}, {"type": "clock", "core_mhz": 900}):
            client.sendall(json.dumps({"version": 1, **request}).encode() + b"\n")
            self.assertEqual(json.loads(client.recv(1000))["type"], "done")
        self.assertEqual(machine.clocks()[0], 900)
        return daemon

    def kill(self, daemon):
        os.killpg(daemon.pid, signal.SIGKILL)
        daemon.communicate()

    def test_a_running_daemon_restores_what_another_left_behind(self):
        machine = Machine(self, "--no-daemon")
        machine.start_daemon()
        self.kill(self.hold_lease(machine))
        self.wait_until("the clock is unlocked", lambda: not machine.is_locked(), 10)

    def test_doctor_reports_one_that_a_running_daemon_cannot_restore(self):
        fault = "--fault=nvmlDeviceResetGpuLockedClocks"
        machine = Machine(self, "--gpus=1", "--no-daemon", fault)
        self.kill(self.hold_lease(machine))
        running = self.start(WATTSHEDD, env=machine.env)
        self.assertTrue(any("serving" in line for line in running.stderr))
        self.assertIn("may still be locked", self.call(WATTSHED, "doctor", env=machine.env).stdout)

    @unittest.skipUnless(is_root, "needs root, and a second user")
    def test_anyone_is_told_of_one_and_root_restores_it(self):
        machine = Machine(self, "--gpus=1", "--no-daemon")
        self.folder.chmod(0o777)
        machine.runtime.chmod(0o755)
        (machine.runtime / "gpus").chmod(0o666)
        shutil.copy(WATTSHED, self.folder)
        shutil.copytree(BUILD / "sim", self.folder / "sim")
        env = {**machine.env, "LD_LIBRARY_PATH": str(self.folder / "sim")}

        def says(*words, status=0):
            done = self.call("./wattshed", *words, env=env, status=status, user=61001, group=61001)
            return done.stdout + done.stderr

        daemon = self.hold_lease(machine)
        self.assertNotIn("died", says("status", status=1))
        self.kill(daemon)
        report = f"{self.uuid} may still be locked or limited, as {machine.runtime}/journal shows"
        for said in (says("doctor"), says("measure", "true"), says("status", status=1)):
            self.assertIn(report, said)
        self.assertIn(report, says("reset", status=1))
        self.assertEqual(machine.clocks(), [900])

        self.assertIn("ended 1 lease", self.call(WATTSHED, "reset", env=machine.env).stdout)
        self.assertEqual((machine.clocks(), machine.journal()), ([TOP_MHZ], []))

        self.kill(self.hold_lease(machine))
        self.assertNotIn("died", self.call(WATTSHED, "run", "true", env=machine.env).stderr)
        self.assertEqual((machine.clocks(), machine.journal()), ([TOP_MHZ], []))

    def make_cgroup(self):
        """One of version 2, within the test's own."""
        own = Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()
        mounts = (Path("/sys/fs/cgroup"), Path("/sys/fs/cgroup/unified"))
        mount = next((path for path in mounts if os.access(path / "cgroup.procs", os.W_OK)), None)
        if not mount or (mount / "cgroup.type").exists():
            self.skipTest("needs the right to move a process to the root control group")
        group = mount / own / f"wattshed-test-{os.getpid()}"
        group.mkdir()
        self.addCleanup(group.rmdir)
        return group / "cgroup.procs"

    def test_a_private_daemon_outlives_its_jobs_control_group(self):
        procs = self.make_cgroup()
        machine = Machine(self, "--gpus=1", "--no-daemon")
        join = ("sh", "-c", 'echo $$ >"$0" && exec "$@"', procs)
        run = self.start(*join, WATTSHED, "run", EXAMPLE, 200, env=machine.env)
        self.await_progress(run, "it has a daemon", lambda: list(machine.runtime.glob("*/*.lock")))
        daemons, members = children_of(run.pid, "wattshedd"), procs.read_text().split()
        for pid in members:
            os.kill(int(pid), signal.SIGKILL)
        self.wait_until("the group is empty", lambda: not procs.read_text())
        self.assertEqual(len(set(daemons) - set(map(int, members))), 2)
        self.wait_until("it stops by itself", lambda: not list(machine.runtime.glob("*.sock")))


class Serving(Case):
    def test_a_bad_client_disturbs_no_other(self):
        machine = Machine(self, "--no-daemon")
        machine.start_daemon()
        good, bad = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
        with good, bad:
            for client in (good, bad):
                client.settimeout(10)
                client.connect(str(machine.runtime / "wattshedd.sock"))
            bad.sendall(b"not json\n")
            self.assertIn("one line of JSON", json.loads(bad.makefile().read())["text"])
            good.sendall(b'{"version": 1, "type": "clock", "core_mhz": 900}\n')
            self.assertIn("needs a lease", json.loads(good.recv(1000))["text"])


class Privilege(Case):
    def ordinary_user(self):
        """Options that run a command without privilege, and copies that it can read."""
        self.folder.chmod(0o777)
        for name in ("wattshed", "wattshedd", "signal-witness", "libwattshed.so.1", EXAMPLE.name):
            shutil.copy(BUILD / name, self.folder)
        for name in ("sim", "python"):
            shutil.copytree(BUILD / name, self.folder / name)
        nobody = pwd.getpwnam("nobody")
        return (
            {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []} if is_root else {}
        )

    def test_without_it_run_measures_and_says_what_to_ask_for(self):
        done = self.call(
            *("./wattshed", "simulate", "--no-daemon", "--totals", "totals.json", "--"),
            *("./wattshed", "run", "-o", "run", "--", f"./{EXAMPLE.name}", 8),
            env={**os.environ, "LD_LIBRARY_PATH": str(self.folder)},
            **self.ordinary_user(),
        )
        self.assert_one_reason(done.stderr, "ask an administrator to run wattshedd --allow-user")
        self.assertGreater(self.read_json("run/summary.json")["baseline"]["energy_j"]["value"], 400)
        self.assertEqual(
            [gpu["setter_calls"] for gpu in self.read_json("totals.json")["by_gpu"]], [0] * 4
        )

    def open_machine(self):
        machine = Machine(self, "--no-daemon")
        machine.runtime.chmod(0o755)
        (machine.runtime / "gpus").chmod(0o666)
        machine.env["LD_LIBRARY_PATH"] = f"{self.folder}:{self.folder / 'sim'}"
        return machine

    @unittest.skipUnless(is_root, "needs a second user")
    def test_the_daemon_serves_only_the_user_that_it_is_told_to(self):
        user, machine = self.ordinary_user(), self.open_machine()
        for options, reason in (
            ((), "does not serve you"),
            (("--allow-user", "nobody"), "before it was learnt"),
        ):
            daemon = machine.start_daemon(*options)
            done = self.call("./wattshed", "run", f"./{EXAMPLE.name}", 4, env=machine.env, **user)
            self.assert_one_reason(done.stderr, reason)
            daemon.terminate()
            daemon.wait(10)

    @unittest.skipUnless(is_root, "needs a second user")
    def test_under_sudo_the_job_runs_as_the_user_who_typed_it(self):
        uid, machine = self.ordinary_user()["user"], self.open_machine()
        script = f"grep Uid: /proc/self/status; ./{EXAMPLE.name} 4"
        env = {**machine.env, "SUDO_UID": str(uid), "SUDO_COMMAND": "./wattshed run"}
        env["ASAN_OPTIONS"] = "detect_leaks=0"  # it cannot inspect a process that changed user
        done = self.call("./wattshed", "run", "-o", "run", "sh", "-c", script, env=env)
        self.assertEqual(done.stdout.split()[1:5], [str(uid)] * 4)
        self.assertIn("the job runs as nobody", done.stderr)
        self.assertIn("before it was learnt", done.stderr)
        self.assertEqual((self.folder / "run/summary.json").stat().st_uid, uid)

        root_shell = {**env, "SUDO_COMMAND": "/bin/bash"}
        self.assertEqual(self.call("./wattshed", "run", "id", "-u", env=root_shell).stdout, "0\n")
