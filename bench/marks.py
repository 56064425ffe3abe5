"""What marking a pass costs the training thread from Python, in this build and in an earlier one:

    python bench/marks.py BUILD EARLIER_CHECKOUT

Each build runs marks_job.py with its own hooks, library and simulator. The two take turns of a
fraction of a second, so that whatever else the host is doing costs both the same.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

BENCH = Path(__file__).absolute().parent
TARGET = 1.25


def start(build: Path, checkout: Path, folder: str) -> "subprocess.Popen[str]":
    wattshed = build / "wattshed"
    command: list[str | Path] = [wattshed, "simulate", "--gpus", "1", "--"]
    command += [wattshed, "run", "--json", "-o", folder, "--"]
    return subprocess.Popen(
        [*command, sys.executable, "-B", BENCH / "marks_job.py"],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(checkout / "python")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def take_turn(job: "subprocess.Popen[str]") -> tuple[str, list[list[float]]] | None:
    """A case's name, and its cold and warm cost in each round. None after the last turn."""
    assert job.stdin is not None and job.stdout is not None
    print(file=job.stdin, flush=True)
    line = job.stdout.readline()
    if not line.startswith(("[", "null")):
        sys.exit("marks_job.py ended early")
    turn = json.loads(line)
    return turn and (turn[0], turn[1])


def main(build: Path, earlier: Path) -> None:
    rounds: dict[str, tuple[list[list[float]], ...]] = defaultdict(lambda: ([], []))
    with tempfile.TemporaryDirectory() as folder:
        jobs = [
            start(build, BENCH.parent, f"{folder}/now"),
            start(earlier / "build", earlier, f"{folder}/earlier"),
        ]
        while all(turns := [take_turn(job) for job in jobs]):
            for side, (name, costs) in enumerate(filter(None, turns)):
                rounds[name][side].extend(costs)
        for job in jobs:
            job.communicate()

    print(f"{'us a pass':32}    warm earlier ratio    cold earlier ratio")
    worst = 0.0
    for name, sides in rounds.items():
        cold, warm = zip(*(map(statistics.median, zip(*side)) for side in sides))
        figures = (f"{now:8.2f}{then:8.2f}{now / then:6.2f}" for now, then in (warm, cold))
        print(f"{name:32}{''.join(figures)}")
        worst = max(worst, *(now / then for now, then in (warm, cold)))
    print(f"The highest ratio is {worst:.2f}, and the target is at most {TARGET}.")


if __name__ == "__main__":
    main(*(Path(each).absolute() for each in sys.argv[1:3]))
