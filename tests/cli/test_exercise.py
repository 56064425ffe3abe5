"""doctor --exercise, on simulated GPUs."""

import getpass
import json
import os
import pty
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .harness import MEDDLE, WATTSHED, Case, Machine, children_of

EXERCISE = (WATTSHED, "doctor", "--exercise")
CONTROLS = ("core_clock", "memory_clock", "power_limit")


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


class Exercising(Case):
    def terminal(self, typed):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        os.write(ours, typed.encode())
        return theirs

    def truth(self, machine):
        lines = self.call(MEDDLE, "show", env=machine.env).stdout.splitlines()
        return [json.loads(line) for line in lines]


class Refusals(Exercising):
    def test_nothing_is_changed_without_consent(self):
        machine = Machine(self, "--gpus=2")
        cases = [
            (EXERCISE, {"input": "y\n"}, 2, "add --yes"),
            ((WATTSHED, "doctor", "--yes"), {}, 2, "go with --exercise"),
            ((*EXERCISE, "--yes", "--gpus=x"), {}, 2, "is not a GPU"),
            ((*EXERCISE, "--yes", "--gpus=2"), {}, 2, "--gpus 2 cannot be opened"),
            ((*EXERCISE, "--yes", "-o", "nowhere/report.json"), {}, 2, "cannot write"),
            ((*EXERCISE, "--gpus=1,1"), {"stdin": self.terminal("\n")}, 1, "nothing was changed"),
        ]
        for command, options, status, text in cases:
            with self.subTest(text):
                said = self.call(*command, env=machine.env, status=status, **options).stderr
                self.assertIn(text, said)
        self.assertRegex(said, r"about 15 s in all.\n\n  GPU 1 \(Simulated A100\)\n\n[^?]*Go on\?")
        self.assertEqual([gpu["setter_calls"] for gpu in self.truth(machine)], [0, 0])
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_gpus_that_are_not_ours_alone_are_left_alone(self):
        faults = ("mig,gpu=0", "nvmlDeviceGetComputeRunningProcesses*,gpu=2")
        machine = Machine(self, *(f"--fault={fault}" for fault in faults))
        self.start(MEDDLE, "compute", 1, env=machine.env).stdout.readline()

        def reasons(**env):
            done = self.call(*EXERCISE, "--yes", "--json", env=machine.env | env, status=1)
            return [gpu["left_alone"] for gpu in json.loads(done.stdout)["by_gpu"]]

        found = reasons(CUDA_VISIBLE_DEVICES="0,1,2")
        found += reasons(CUDA_VISIBLE_DEVICES="3", SLURM_GPU_FREQ="low")
        expected = ("MIG", "another process", "may be in use", "--gpu-freq")
        for reason, text in zip(found, expected, strict=True):
            self.assertIn(text, reason)
        self.assertEqual({gpu["setter_calls"] for gpu in self.truth(machine)}, {0})
        self.assertTrue(list(self.folder.glob("wattshed-exercise-*.json")))


class Exercises(Exercising):
    def test_side_by_side(self):
        """Each exercise takes seconds, nearly all of them asleep."""
        sudo = self.folder / "sudo"
        sudo.write_text('#!/bin/sh\n[ "$1" = -n ] && shift\nexec "$@"\n')
        sudo.chmod(0o755)
        names = [name for name in dir(self) if name.startswith("check_")]
        with ThreadPoolExecutor(len(names)) as pool:
            runs = {name: pool.submit(getattr(self, name), f"{name}.json") for name in names}
        for name, run in runs.items():
            with self.subTest(name):
                run.result()

    def machine(self, *options):
        """One GPU with an operator's limit, and a private daemon for the exercise to start."""
        machine = Machine(self, "--gpus=1", "--power-limit=350", "--no-daemon", *options)
        machine.env["PATH"] = f"{self.folder}:{os.environ['PATH']}"
        machine.env.pop("SUDO_UID", None)
        return machine

    def begin(self, machine, report):
        return self.start(*EXERCISE, "--yes", "--sudo", "-o", report, env=machine.env)

    def finish(self, process, report, status):
        said = process.communicate(timeout=100)[1]
        self.assertEqual(process.returncode, status, said)
        result = self.read_json(report)
        return result["by_gpu"][0], "\n".join(result["warnings"])

    def state(self, machine):
        time.sleep(0.1)
        gpu = self.truth(machine)[0]
        return gpu["locked_mhz"], gpu["limit_w"], machine.journal()

    def await_lock(self, machine):
        self.wait_until("a clock is locked", lambda: self.state(machine)[0])

    def assert_as_found(self, machine):
        self.assertEqual(self.state(machine), (0, 350, []))

    def check_the_figures_are_the_simulators(self, report):
        options = ("--model=gddr", "--switch-time=10ms", "--settling-time=60ms")
        machine = Machine(self, "--gpus=2", "--power-limit=350", "--counter-period=80ms", *options)
        command = (*EXERCISE, "--gpus=1", "-o", report, "--html=page.html")
        text = self.call(*command, env=machine.env, stdin=self.terminal("yes\n")).stdout
        result = self.read_json(report)
        (gpu,) = result["by_gpu"]

        self.assertEqual((result["basis"], result["warnings"]), ("simulated", []))
        self.assertEqual((gpu["index"], gpu["restored"], gpu["found"]["limit_w"]), (1, True, 350))
        self.assertEqual({gpu[control]["verdict"] for control in CONTROLS}, {"works"})
        # A busy host adds to these times. tests/unit/test_exercise.c holds them to the true ones.
        for clock in (gpu["core_clock"], gpu["memory_clock"]):
            self.assertGreater(clock["call"]["median_s"], 0.005)
            for way in ("down", "up"):
                self.assertGreater(clock[way]["switch"]["median_s"], 0.06)
        lowered = gpu["power_limit"]["down"]
        self.assertAlmostEqual(lowered["observed"]["power_w"], lowered["asked"], delta=10)
        for figure in "counter_period_s", "power_period_s":
            self.assertGreater(gpu["sensors"][figure], 0.06)
        self.assertGreaterEqual(gpu["sensors"]["power_lag_s"], 0)

        advice = f"--switch-time {round(1e3 * result['switch_time_s'], 1):g}ms, since"
        self.assertIn(advice, text)
        self.assertIn(advice, (self.folder / "page.html").read_text())
        self.assertEqual(result["versions"]["system"].split()[1], os.uname().release)
        for private in (socket.gethostname(), getpass.getuser(), str(machine.runtime)):
            self.assertNotRegex(json.dumps(result), rf"(?<!\w){re.escape(private)}\b")
        other, tried = self.truth(machine)
        self.assertEqual(other["setter_calls"], 0)
        self.assertEqual((tried["locked_mhz"], tried["limit_w"], machine.journal()), (0, 350, []))

    def check_refused_controls_leave_the_rest_to_be_tried(self, report):
        faults = ("nvmlDeviceSetGpuLockedClocks,code=4", "nvmlDeviceSetMemoryLockedClocks,code=3")
        machine = self.machine("--model=gddr", *(f"--fault={fault}" for fault in faults))
        gpu, warnings = self.finish(self.begin(machine, report), report, 0)
        self.assertEqual([gpu[c]["verdict"] for c in CONTROLS], ["failed", "failed", "works"])
        self.assertRegex(warnings, "core clock failed: .*administrator.*\n.*Not Supported")
        self.assert_as_found(machine)

    def check_an_ignored_lock_and_a_fast_counter(self, report):
        machine = self.machine("--fault=ignored-lock", "--fault=counter-fast")
        gpu, warnings = self.finish(self.begin(machine, report), report, 0)
        self.assertEqual([gpu[c]["verdict"] for c in CONTROLS], ["ignored", "untried", "works"])
        self.assertRegex(warnings, "nothing changed\n.*disagree")
        self.assertIsNone(self.read_json(report)["switch_time_s"])

    def check_a_lock_that_runs_slow(self, report):
        gpu, _ = self.finish(self.begin(self.machine("--fault=slow-lock"), report), report, 0)
        down = gpu["core_clock"]["down"]
        self.assertEqual(gpu["core_clock"]["verdict"], "inexact")
        self.assertEqual(down["observed"]["core_mhz"], down["asked"] - 90)

    def check_a_lock_that_stays_is_reported(self, report):
        machine = self.machine("--fault=nvmlDeviceResetGpuLockedClocks")
        gpu, warnings = self.finish(self.begin(machine, report), report, 1)
        self.assertEqual((gpu["restored"], gpu["power_limit"]["verdict"]), (False, "untried"))
        self.assertIn(f"now runs it at {self.state(machine)[0]} MHz", warnings)

    def check_a_load_that_hangs_under_a_lock(self, report):
        machine = self.machine()
        process = self.begin(machine, report)
        self.await_lock(machine)
        self.call(MEDDLE, "fault", "cuLaunchKernel,hang", env=machine.env)
        gpu, warnings = self.finish(process, report, 1)
        self.assertIsNone(gpu["restored"])
        self.assertRegex(warnings, "has undone its changes\n.*cut short")
        self.assert_as_found(machine)

    def check_ctrl_c(self, report):
        machine = self.machine()
        process = self.begin(machine, report)
        self.await_lock(machine)
        os.killpg(process.pid, signal.SIGINT)
        gpu, _ = self.finish(process, report, 1)
        self.assertEqual((gpu["trouble"], gpu["restored"]), ("it was interrupted", True))
        self.assert_as_found(machine)

    def check_a_kill_under_a_lowered_limit(self, report):
        machine = self.machine()
        process = self.begin(machine, report)
        self.wait_until("the limit is lowered", lambda: self.state(machine)[1] < 350)
        (load,) = children_of(process.pid, "wattshed")
        process.kill()
        self.wait_until("it is as found", lambda: self.state(machine) == (0, 350, []))
        self.wait_until("the load has ended", lambda: not is_running(load))
