"""A job gets each signal once, however it is sent, and keeps its terminal."""

import os
import pty
import signal
import sys
from contextlib import suppress
from pathlib import Path

from .harness import WATTSHED, Case, Machine

# It notes each signal. USR2 ends it, and since signals are passed on in order, it comes last.
JOB = """
import os, signal, sys
wanted = [signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR2]
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
log = open("log", "w", buffering=1)
if "apart" in sys.argv:
    os.setpgid(0, 0)
print(os.getpid(), os.getppid(), file=log)
if "reads" in sys.argv:
    print(input(), file=log)
while (number := signal.sigwait(wanted)) != signal.SIGUSR2:
    print(number.name, file=log)
print("end", file=log)
"""

# Like sudo, it passes on whatever it gets.
RELAY = """
import signal, subprocess, sys
child = subprocess.Popen(sys.argv[1:])
for number in signal.SIGTERM, signal.SIGUSR2:
    signal.signal(number, lambda number, _: child.send_signal(number))
open("relaying", "w")
child.wait()
"""

MEASURE = (WATTSHED, "measure", "--")


def tree(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [pid, *(p for task in tasks for c in task.read_text().split() for p in tree(int(c)))]


def state(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    return "Z"


class SignalCase(Case):
    def setUp(self):
        super().setUp()
        (self.folder / "job.py").write_text(JOB)
        self.env = Machine(self, "--gpus", 1).env

    def lines(self):
        log = self.folder / "log"
        return log.read_text().split("\n")[:-1] if log.exists() else []

    def await_job(self):
        self.wait_until("the job has started", self.lines)
        self.job, self.wrapper = map(int, self.lines()[0].split())
        self.addCleanup(self.end_job)

    def end_job(self):
        with suppress(ProcessLookupError):
            os.kill(self.job, signal.SIGKILL)

    def launch(self, *wrappers, mode=""):
        process = self.start(*wrappers, sys.executable, "job.py", mode, env=self.env)
        self.await_job()
        return process.pid

    def expect(self, *lines):
        self.expected = [*getattr(self, "expected", []), *lines]
        self.wait_until(f"it notes {lines}", lambda: len(self.lines()) > len(self.expected))

    def assert_no_more(self, outermost):
        os.kill(outermost, signal.SIGUSR2)
        self.expect("end")
        self.assertEqual(self.lines()[1:], self.expected)


class Sent(SignalCase):
    def send_in_every_way(self, pid):
        os.killpg(pid, signal.SIGTERM)
        self.expect("SIGTERM")
        for each in tree(pid):
            os.kill(each, signal.SIGINT)
        self.expect("SIGINT")
        for each in reversed(tree(pid)):
            os.kill(each, signal.SIGQUIT)
        self.expect("SIGQUIT")
        for _ in range(2):
            os.kill(pid, signal.SIGTERM)
            self.expect("SIGTERM")
        self.assert_no_more(pid)

    def test_through_two_wrappers(self):
        simulate = (WATTSHED, "simulate", "--no-daemon", "--")
        self.send_in_every_way(self.launch(*simulate, WATTSHED, "run", "--dry-run", "--"))

    def test_to_a_job_that_has_left_the_group(self):
        self.send_in_every_way(self.launch(*MEASURE, mode="apart"))

    def test_a_parent_that_passes_it_on_too_adds_none(self):
        pid = self.launch(sys.executable, "-c", RELAY, *MEASURE)
        self.wait_until("the parent is ready", (self.folder / "relaying").exists)
        os.killpg(pid, signal.SIGTERM)
        self.expect("SIGTERM")
        self.assert_no_more(pid)

    def test_the_group_can_be_stopped_and_killed_and_leaves_no_process(self):
        pid = self.launch(*MEASURE)
        everyone = tree(pid)
        names = [Path(f"/proc/{each}/comm").read_text() for each in everyone]
        self.assertEqual(names.count("wattshed\n"), 1, "pkill wattshed must find no witness")
        same = [each for each in everyone if Path(f"/proc/{each}/exe").samefile(WATTSHED)]
        self.assertEqual(same, [pid], "pidof and killall may go by a process's file")
        os.killpg(pid, signal.SIGSTOP)
        self.wait_until("the job has stopped", lambda: state(self.job) == "T")
        os.killpg(pid, signal.SIGKILL)
        self.wait_until("all have gone", lambda: all(state(each) == "Z" for each in everyone))


class Typed(SignalCase):
    def open_terminal(self, *command):
        pid, self.terminal = pty.fork()
        if pid == 0:
            os.chdir(self.folder)
            os.execvpe(command[0], command, self.env)
        self.addCleanup(os.waitpid, pid, 0)
        self.addCleanup(os.kill, pid, signal.SIGKILL)

    def type(self, text):
        os.write(self.terminal, text.encode())

    def test_keys_and_job_control_in_a_shells_pipeline(self):
        self.open_terminal("bash", "--norc", "--noediting", "+o", "history", "-i")
        self.addCleanup(os.close, self.terminal)
        rest = "(trap '' INT QUIT; exec cat)"
        self.type(f"{WATTSHED} measure -- {sys.executable} job.py reads | {rest}\n")
        self.await_job()
        self.type("\x1a")
        self.wait_until("it has stopped", lambda: state(self.job) == state(self.wrapper) == "T")
        self.wait_until("the shell is back", lambda: os.tcgetpgrp(self.terminal) != self.wrapper)
        self.type("fg\n")
        self.wait_until("it goes on", lambda: state(self.job) != "T")
        for keys, line in (("words\n", "words"), ("\x03", "SIGINT"), ("\x1c", "SIGQUIT")):
            self.type(keys)
            self.expect(line)
        self.assert_no_more(self.wrapper)

    def test_a_hang_up_that_reaches_only_the_sessions_leader(self):
        self.open_terminal(*MEASURE, sys.executable, "job.py")
        self.await_job()
        os.close(self.terminal)
        self.expect("SIGHUP")
        self.assert_no_more(self.wrapper)
