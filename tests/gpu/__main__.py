"""Tests Wattshed on this machine's GPU without changing it, and writes one archive of the results.

It needs no privilege, installs nothing, and takes under five minutes.
"""

import argparse
import getpass
import io
import json
import os
import platform
import re
import signal
import socket
import sys
import tarfile
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

sys.dont_write_bytecode = True

from checks import BASIS, NAMES, Checks  # noqa: E402
from driver import SIMULATED  # noqa: E402
from machine import ROOT, Failed, Machine, Skipped  # noqa: E402

# This leaves time for the last check and the archive.
ALL_CHECKS_S = 270

# A job should take about 10 s. A simulation may share a very busy host, and has no overall limit.
USUAL_TIMEOUT_S = 400 if SIMULATED else 45


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python3 tests/gpu", description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"only: {', '.join(NAMES)}")
    parser.add_argument("--wattshed", metavar="FILE", help="the program or the wheel to test")
    parser.add_argument("-o", "--output", type=Path, default=Path(), help="the archive's folder")
    parser.add_argument(
        "--timeout",
        type=float,
        default=USUAL_TIMEOUT_S,
        help="seconds for a job; more than %(default)s also lifts the limit of five minutes",
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.checks if name not in NAMES]:
        parser.error(f'there is no check "{unknown[0]}" (write {", ".join(NAMES)})')
    if not arguments.timeout > 0:
        parser.error("--timeout must be above 0")
    if not arguments.output.is_dir() or not os.access(arguments.output, os.W_OK):
        parser.error(f"cannot write the archive in {arguments.output} (name a folder with -o)")
    return arguments


class Results:
    def __init__(self):
        self.checks = []

    def add(self, name, verdict, text, **more):
        self.checks.append({"name": name, "verdict": verdict, "text": text, **more})
        print(f"{verdict:8}{name:12}{text}", flush=True)

    def run(self, name, check):
        """Whatever goes wrong in one check, the next one runs."""
        started, more = time.monotonic(), {}
        try:
            verdict, text = "passed", check()
        except Skipped as reason:
            verdict, text = "skipped", str(reason)
        except Failed as reason:
            verdict, text = "FAILED", str(reason)
        except Exception as error:
            verdict, text, more = "FAILED", repr(error), {"traceback": traceback.format_exc()}
        self.add(name, verdict, text, time_s=round(time.monotonic() - started, 1), **more)


def make_anonymiser(scratch):
    """Gives a function that replaces this user's folders and name, and this host's name."""
    folders = {str(scratch): "SCRATCH", str(ROOT): "CHECKOUT", os.path.expanduser("~"): "HOME"}
    host = socket.gethostname()
    names = {host: "HOST", host.partition(".")[0]: "HOST"}
    with suppress(KeyError, OSError):  # a container's user may have no name
        names[getpass.getuser()] = "USER"
    names[os.environ.get("SUDO_USER", "")] = "USER"
    private = {**names, **folders}
    texts = sorted(set(private) - {"", "/", "root", "localhost"}, key=len, reverse=True)
    pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, texts))})(?![^\W_])")
    return lambda text: pattern.sub(lambda match: private[match[0]], text)


def write_archive(machine, folder):
    """All its files are text. Their owners are left out."""
    stem = time.strftime("wattshed-gpu-%Y%m%d-%H%M%S")
    anonymise, path = make_anonymiser(machine.scratch), folder / f"{stem}.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        for file in sorted(machine.report.rglob("*")):
            if file.is_file() and file.suffix != ".store":
                data = anonymise(file.read_text("utf-8", "replace")).encode()
                name = anonymise(str(file.relative_to(machine.report)))
                entry = tarfile.TarInfo(f"{stem}/{name}")
                entry.size, entry.mtime = len(data), int(file.stat().st_mtime)
                archive.addfile(entry, io.BytesIO(data))
    return path


def test(machine, arguments):
    results, found = Results(), {"gpus": []}
    try:
        found = machine.describe("before", arguments.timeout)
        if not found["gpus"]:
            print("There is no NVIDIA GPU here, so the GPU tests are skipped.")
            return 0
        models = Counter(gpu["model"] for gpu in found["gpus"])
        gpus = ", ".join(f"{count} x {model}" for model, count in models.items())
        results.add("driver", "passed", f"version {found['driver']}, with {gpus}")
    except Failed as reason:
        results.add("driver", "FAILED", str(reason))

    checks = Checks(machine, found["gpus"], arguments.timeout)
    versions = checks.versions
    versions.update(wattshed=None, pytorch=None, python=platform.python_version())
    versions.update(driver=found.get("driver"), system=platform.platform())
    versions.update(gpu_models=[gpu["model"] for gpu in found["gpus"]])

    def choose_wattshed():
        versions["wattshed"], source = machine.choose_wattshed(arguments.wattshed, checks.timeout_s)
        return f"{versions['wattshed']}, from {source}"

    try:
        results.run("wattshed", choose_wattshed)
        if not SIMULATED and arguments.timeout <= USUAL_TIMEOUT_S:
            machine.deadline = time.monotonic() + ALL_CHECKS_S
        for name, check in checks.select(arguments.checks or NAMES):
            results.run(name, check)
    except KeyboardInterrupt:
        results.add("all", "FAILED", "the checks were interrupted")
    machine.deadline = float("inf")
    results.run("settings", checks.settings)

    report = {"version": 1, "basis": BASIS, "versions": versions, "checks": results.checks}
    (machine.report / "results.json").write_text(json.dumps(report, indent=2) + "\n")
    counts = Counter(check["verdict"].lower() for check in results.checks)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in ("passed", "failed", "skipped"))
    print(f"{tally}. Attach {write_archive(machine, arguments.output)} to your report.")
    return 1 if counts["failed"] else 0


def main():
    arguments = parse_arguments()
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="wattshed-gpu-") as scratch:
        return test(Machine(Path(scratch)), arguments)


sys.exit(main())
