"""Times `fleet allocate` beside HiGHS, and `fleet size`, on made-up jobs that all differ."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from oracle import fleets

JOBS, ALLOCATE_TARGET_S = 10_000, 0.1
SIZED_JOBS, SIZE_TARGET_S = 1000, 10


def run(*command: object) -> tuple[str, float, float]:
    """Gives the output, the CPU time and the wall time."""
    began_s = time.monotonic()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(list(map(str, command)), **pipes) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return output, usage.ru_utime + usage.ru_stime, time.monotonic() - began_s


def allocate(build: Path, folder: Path, name: str, fleet: fleets.Fleet) -> bool:
    arguments = fleet.write(folder)
    output, whole_s, _ = run(build / "wattshed", "fleet", "allocate", *arguments, "--json")
    reply = json.loads(output)
    limits = [folder / "limits.csv"] if fleet.limits_w else []
    lines, *_ = run(build / "tests/bench-allocating", fleet.budget_w, arguments[0], *limits)
    times_s = [map(float, line.split()) for line in lines.splitlines()]
    cpu_s, wall_s = map(statistics.median, zip(*times_s))
    kept = reply["weighted_throughput"]
    print(
        f"  {name}: {1e3 * cpu_s:.0f} ms ({1e3 * wall_s:.0f} ms of wall time; the whole command "
        f"{1e3 * whole_s:.0f} ms), keeping {kept:.4%} of at most {reply['upper_bound']:.4%}"
    )
    peer = fleets.solve(fleet, relaxed=True)
    print(
        f"    HiGHS finds a bound of {peer.kept:.4%} and no split in {peer.cpu_s:.1f} s, "
        f"{peer.cpu_s / cpu_s:.0f} times as long"
    )
    return cpu_s < ALLOCATE_TARGET_S


def write_trace(path: Path, dice: random.Random) -> None:
    """Ten minutes to an hour of steps, with a checkpoint now and then."""
    step_s, every_s, pause_s = dice.randint(3, 40), dice.randint(100, 600), dice.randint(5, 60)
    rows = ["time_s,gpu0_w"]
    for second in range(dice.randint(600, 3600)):
        power_w = 120 if second % every_s < pause_s else 600 if second % step_s > 1 else 300
        rows.append(f"{second},{power_w + 40 * dice.random():.1f}")
    path.write_text("\n".join(rows))


def size(build: Path, folder: Path) -> bool:
    dice, rows = random.Random(1), ["trace,copies,gpu_rating_w"]
    for job in range(SIZED_JOBS):
        write_trace(folder / f"{job}.csv", dice)
        rows.append(f"{job}.csv,1,700")
    (folder / "jobs.csv").write_text("\n".join(rows))
    options = ("--window=1", "--horizon=24h", "--max-delay=300", "--json")
    output, cpu_s, wall_s = run(build / "wattshed", "fleet", "size", folder / "jobs.csv", *options)
    reply = json.loads(output)
    peaks_w = {
        "aligned": reply["aligned"]["peak_w"],
        f"best of {reply['random']['starts']} random starts": reply["random"]["peaks_w"]["min"],
        "staggered": reply["staggered"]["peak_w"],
    }
    print(
        f"fleet size of {SIZED_JOBS} jobs over a day: {cpu_s:.1f} s ({wall_s:.1f} s of wall time)"
    )
    print(" ", ", ".join(f"{name} {w / reply['nameplate_w']:.1%}" for name, w in peaks_w.items()))
    return cpu_s < SIZE_TARGET_S


def main(build: Path) -> bool:
    met = True
    print(f"fleet allocate of {JOBS} jobs on {10 * JOBS} GPUs, in measured CPU time")
    with tempfile.TemporaryDirectory() as name:
        for title, rack_jobs in ("one budget", 0), ("1,000 racks in 50 rows", 10):
            fleet = fleets.draw(
                random.Random(1), JOBS, fleets.bent, (1, 2, 4, 8, 35), rack_jobs, 20
            )
            fleet.budget_w = 260 * 10 * JOBS
            met &= allocate(build, Path(name), title, fleet)
        met &= size(build, Path(name))
    targets = f"{1e3 * ALLOCATE_TARGET_S:.0f} ms and {SIZE_TARGET_S} s"
    print(f"The targets are {targets}: {'met' if met else 'MISSED'}")
    return not met


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
