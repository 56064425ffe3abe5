"""What `wattshed measure` costs while it samples eight simulated GPUs.

    python bench/sampling.py build/wattshed

The measured command is this file again. It adds up the processor time of all its parent's threads,
from the scheduler's own count, before and after a sleep.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GPUS, SECONDS, TARGET = 8, 20, 0.005


def parent_busy_s() -> float:
    tasks = Path(f"/proc/{os.getppid()}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def watch_parent() -> None:
    busy_s, start_s = parent_busy_s(), time.monotonic()
    time.sleep(SECONDS)
    print((parent_busy_s() - busy_s) / (time.monotonic() - start_s))


def main(wattshed: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        simulate = [wattshed, "simulate", "--no-daemon", "--gpus", str(GPUS), "--"]
        measure = [wattshed, "measure", "--json", "-o", folder, "--", sys.executable, __file__]
        share = float(subprocess.check_output(simulate + measure))
        rows = len(Path(folder, "power.csv").read_text().splitlines()) - 1
        size = Path(folder, "power.csv").stat().st_size
    print(
        f"measured: sampling {GPUS} simulated GPUs every 100 ms takes {share:.2%} of a core "
        f"(target: under {TARGET:.1%}); {rows} rows of {size / rows:.0f} bytes"
    )
    return not 0 < share < TARGET


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(main(sys.argv[1]))
    watch_parent()
