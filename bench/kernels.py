"""The time and memory of the whole `plan kernels` command, as sequences get longer.

The kernels are made up: they last from 10 microseconds to 20 ms, and lie anywhere between bound by
the core and bound by memory. Launches are drawn at random, so no part of a sequence repeats.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

KERNELS, CORE_CLOCKS, MEMORY_CLOCKS = 300, 25, 4
LENGTHS = (25_000, 50_000, 100_000, 200_000, 400_000)
TARGET_LENGTH, TARGET_S, TARGET_MB, TARGET_GAP = 100_000, 2, 500, 0.001
MOST_GROWTH = 1.5  # of the time a launch, from the target's length to the longest


def write_table(path: Path, dice: random.Random) -> None:
    rows = ["kernel,core_mhz,memory_mhz,time,energy"]
    for kernel in range(KERNELS):
        top_s, core_bound = 1e-5 * 2000 ** dice.random(), dice.random()
        for core in (1 - step / 40 for step in range(CORE_CLOCKS)):
            for memory in (1 - step / 8 for step in range(MEMORY_CLOCKS)):
                time_s = (
                    top_s * ((core_bound / core) ** 4 + ((1 - core_bound) / memory) ** 4) ** 0.25
                )
                power_w = 70 + 220 * core * max(core, 0.7) ** 2 + 60 * memory
                rows.append(
                    f"k{kernel},{2000 * core:.0f},{8000 * memory:.0f},{time_s},{time_s * power_w}"
                )
    path.write_text("\n".join(rows))


def plan(wattshed: str, folder: Path) -> tuple[float, float, float]:
    """Gives the CPU time, the peak memory in MB, and the plan's distance from its bound."""
    options = [
        "--memory-clock",
        "--switch-time",
        "1ms",
        "--slowdown",
        "2%",
        "--idle-power",
        "70",
        "--json",
    ]
    with (folder / "plan.json").open("w") as out:
        command = [wattshed, "plan", "kernels", "table.csv", "--sequence", "launches.txt", *options]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=out, cwd=folder).pid, 0)
    if status:
        sys.exit("plan kernels failed")
    with (folder / "plan.json").open() as file:
        head = json.loads(file.read(4096).partition('"single_clock"')[0].rstrip(", \n") + "}")
    gap = head["plan"]["energy_j"] / head["lower_bound_j"] - 1
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, gap


def main(wattshed: str) -> bool:
    dice, found = random.Random(1), {}
    print(f"plan kernels with {CORE_CLOCKS * MEMORY_CLOCKS} settings and 1 ms changes, measured")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_table(folder / "table.csv", dice)
        for length in LENGTHS:
            with (folder / "launches.txt").open("w") as file:
                file.writelines(f"k{dice.randrange(KERNELS)}\n" for _ in range(length))
            time_s, memory_mb, gap = found[length] = min(plan(wattshed, folder) for _ in range(3))
            print(
                f"  {length:7} launches {time_s:5.2f} s ({1e6 * time_s / length:4.1f} us each) "
                f"{memory_mb:4.0f} MB, {100 * gap:.5f}% above the bound"
            )
    time_s, memory_mb, gap = found[TARGET_LENGTH]
    growth = found[LENGTHS[-1]][0] / LENGTHS[-1] / (time_s / TARGET_LENGTH)
    met = time_s < TARGET_S and memory_mb < TARGET_MB and gap < TARGET_GAP and growth < MOST_GROWTH
    print(f"The targets are {TARGET_S} s, {TARGET_MB} MB and 0.1%: {'met' if met else 'MISSED'}")
    return not met


if __name__ == "__main__":
    sys.exit(main(str(Path(sys.argv[1]).resolve())))
