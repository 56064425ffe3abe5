"""Times `plan pipeline` beside HiGHS on the same relaxation, and as the job grows."""

import csv
import json
import sys
import tempfile
from operator import attrgetter
from pathlib import Path

from commands import IDLE_W, PROFILE, plan, verdict

from oracle import highs

TARGET_RATIO, TARGET_MB = 5, 200
TARGET_GROWTH = 20  # in time, for ten times the microbatches
CPU_S = attrgetter("cpu_s")


def deepen(stages: int, path: Path) -> Path:
    """Writes the profile of a longer pipeline: the same last stage, after more of the others."""
    with PROFILE.open() as file:
        header, *rows = csv.reader(file)
    last = max(int(row[0]) for row in rows)
    with path.open("w") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        for stage, like in enumerate([*(i % last for i in range(stages - 1)), last]):
            writer.writerows([stage, *row[1:]] for row in rows if int(row[0]) == like)
    return path


def compare(binary: str, profile: Path, stages: int, microbatches: int, repeats: int) -> None:
    options = ["--json", f"--microbatches={microbatches}"]
    deadline_s = 1.005 * json.loads(plan(binary, profile, *options).output)["baseline"]["time_s"]
    options.append(f"--step-time={deadline_s}")
    ours = min((plan(binary, profile, *options) for _ in range(repeats)), key=CPU_S)
    reply = json.loads(ours.output)
    theirs = min(
        (highs.solve(profile, reply["ops"], IDLE_W, deadline_s) for _ in range(repeats)), key=CPU_S
    )
    if abs(reply["lower_bound_j"] / theirs.bound_j - 1) > 1e-6:
        sys.exit(f"the bound is {reply['lower_bound_j']} J, but HiGHS finds {theirs.bound_j} J")

    ratio = theirs.cpu_s / ours.cpu_s
    print(
        f"  {stages:2} x {microbatches:<3}, best of {repeats}: {1e3 * ours.cpu_s:6.1f} ms against "
        f"{1e3 * theirs.cpu_s:7.1f} ms, {ratio:.1f} times as fast ({verdict(ratio, TARGET_RATIO)})"
    )
    if ours.peak_mb:
        print(f"{'':23}in {ours.peak_mb:.0f} MB (at most {TARGET_MB})")


def scale(binary: str, *options: str) -> None:
    short_s, long_s = (
        min(plan(binary, PROFILE, f"--microbatches={count}", *options).cpu_s for _ in range(3))
        for count in (200, 2000)
    )
    growth = long_s / short_s
    print(
        f"  {' '.join(options):24}{short_s:5.2f} s and {long_s:5.2f} s, {growth:.1f} times as long "
        f"(at most {TARGET_GROWTH}: {'met' if growth <= TARGET_GROWTH else 'MISSED'})"
    )


def main(binary: str) -> None:
    if not PROFILE.exists():
        print("skipped: the measured profile is not here")
        return
    print("Measured CPU time: the whole command, and HiGHS finding the same bound and no plan")
    compare(binary, PROFILE, 8, 96, repeats=5)
    with tempfile.TemporaryDirectory() as folder:
        compare(binary, deepen(16, Path(folder) / "profile.csv"), 16, 512, repeats=2)
    print("Measured CPU time: 8 stages with 200 and 2,000 microbatches, best of 3")
    for schedule in ("1f1b", "gpipe", "interleaved"):
        scale(binary, f"--schedule={schedule}")
    scale(binary, "--switch-time=5ms")


if __name__ == "__main__":
    main(sys.argv[1])
