"""`analyze` on a 1 GB nvidia-smi log, beside pandas with its pyarrow engine."""

import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

GPUS, BUDGET_W, WINDOWS_S = 8, 4000, (0.5, 30, 300)
HEADER = "timestamp, index, power.draw [W], utilization.gpu [%], clocks.current.sm [MHz]\n"


def write_log(path: Path, size: float) -> None:
    """Eight GPUs every 100 ms, as `nvidia-smi --query-gpu=... --format=csv` writes them."""
    chance = random.Random(1)
    minutes = [
        "".join(
            f"@{tick // 10:02}.{tick % 10}{3 * gpu:02}, {gpu}, "
            f"{450 + 180 * math.sin(tick / 9) + chance.uniform(-40, 40):.2f} W, "
            f"{chance.randrange(60, 100)} %, 1980 MHz\n"
            for tick in range(600)
            for gpu in range(GPUS)
        )
        for _ in range(7)
    ]
    with path.open("w") as log:
        log.write(HEADER)
        for minute in range(10**9):
            if log.tell() >= size:
                break
            stamp = time.strftime("%Y/%m/%d %H:%M:", time.gmtime(1767225600 + 60 * minute))
            log.write(minutes[minute % len(minutes)].replace("@", stamp))


def with_pandas(path: str) -> None:
    """Reads only the columns that it needs, and takes each round of the GPUs as one moment."""
    import pandas as pd

    power = " power.draw [W]"
    table = pd.read_csv(
        path, engine="pyarrow", dtype_backend="pyarrow", usecols=["timestamp", power]
    )
    watts = table[power].str.strip(" W").astype("double[pyarrow]").to_numpy()
    times = pd.to_datetime(table["timestamp"][::GPUS], format="%Y/%m/%d %H:%M:%S.%f")
    total = pd.Series(watts.reshape(-1, GPUS).sum(axis=1), index=pd.DatetimeIndex(times))
    windows = []
    for seconds in WINDOWS_S:
        means = (
            total.rolling(pd.Timedelta(seconds=seconds), min_periods=int(10 * seconds))
            .mean()
            .dropna()
        )
        windows.append({"peak_w": means.max(), "over_budget": (means > BUDGET_W).mean()})
    print(json.dumps({"windows": windows}))


def measure(command: list) -> tuple[float, float, dict]:
    """The best of three: seconds, megabytes at the peak, and the JSON printed."""
    runs = []
    for _ in range(3):
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            reply = json.load(child.stdout)
            usage = os.wait4(child.pid, 0)[2]
        runs.append((time.perf_counter() - start, usage.ru_maxrss / 1024, reply))
    return min(runs, key=lambda run: run[0])


def main(wattshed: str) -> None:
    print("Measured: analyze on an nvidia-smi log of 8 GPUs, with three rolling means")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "smi.csv")
        for size in (0.25, 0.5, 1):
            write_log(log, size * 1e9)
            seconds, megabytes, ours = measure(
                [wattshed, "analyze", log, f"--budget={BUDGET_W}", "--json"]
            )
            print(f"  {size:4} GB  wattshed {seconds:5.2f} s, {megabytes:.0f} MB")
        their_seconds, their_megabytes, theirs = measure(
            [sys.executable, __file__, "--pandas", log]
        )
    print(f"     1 GB  pandas   {their_seconds:5.2f} s, {their_megabytes:.0f} MB")
    print(f"  {their_seconds / seconds:.1f} times as fast (target 2), in", end=" ")
    print(f"{megabytes / their_megabytes:.2f} of the memory (target 0.2)")
    for mine, other in zip(ours["windows"], theirs["windows"], strict=True):
        assert math.isclose(mine["peak_w"], other["peak_w"], rel_tol=0.01), (mine, other)
        assert math.isclose(mine["over_budget"], other["over_budget"], abs_tol=0.01), (mine, other)


if __name__ == "__main__":
    (with_pandas if sys.argv[1] == "--pandas" else main)(sys.argv[-1])
