"""What the benchmarks of `plan pipeline` share: the profile, and the command's own cost."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PROFILE = Path(__file__).resolve().parents[2] / "shared/data/pipeline/gpt3-175b-a100.csv"
IDLE_W = 83.64


@dataclass
class Run:
    output: bytes
    cpu_s: float  # user and system, from the start of the process to its end
    peak_mb: float | None


def peak_mb(pid: int) -> float | None:
    """A child's own rusage would count this process's memory, which it had until its exec."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else None


def plan(binary: str, profile: Path, *options: str) -> Run:
    """Memory is known only where the output overfills its pipe, and so keeps the process alive."""
    command = [binary, "plan", "pipeline", str(profile), f"--idle-power={IDLE_W}", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read(1)
        memory = peak_mb(process.pid)
        output += process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return Run(output, usage.ru_utime + usage.ru_stime, memory)


def verdict(ratio: float, target: float) -> str:
    return f"target {target:,}: {'met' if ratio >= target else 'MISSED'}"
