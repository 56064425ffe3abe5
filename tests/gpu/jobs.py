"""Starts the jobs that the checks judge, and has those that need no PyTorch.

    python jobs.py FOLDER SECONDS NAME...

runs the jobs in turn, where SECONDS is the usual time limit. Every rank writes what it saw to
FOLDER/NAME-RANK.json. Under Wattshed, the run folder must be FOLDER/run.
"""

import csv
import ctypes
import faulthandler
import gc
import json
import mmap
import os
import signal
import struct
import sys
import time
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

from driver import SIMULATED, Gpu, Nvml

DISTRIBUTED = ("ddp", "fsdp")

# Each judged step starts with this much extra work, so that none can be taken for another.
EXTRA_S = (0.02, 0.08, 0.04, 0.1, 0.06)

# These are tried in turn until one is long enough. A simulation may share a very busy host.
HEAD_STARTS_S = (0.5, 2, 8, 32) if SIMULATED else (0.5, 1, 2)
RECORDING_PATIENCE_S = 60 if SIMULATED else 5

LOAD_S = 3
FILLING_S = 1.5


def time_limit_s(name, usual_s):
    """The eager job may load PyTorch from a cold disk, and learning the traced one takes 25 s."""
    return usual_s * {"eager": 2, "compile": 2, "tracer": 1.5}.get(name, 1)


def is_under_wattshed():
    return "WATTSHED_SESSION" in os.environ


def read_lines(folder, name):
    """The whole lines so far of a file in the run folder, which may still be in a subfolder."""
    try:
        return next((folder / "run").rglob(name)).read_text().split("\n")[:-1]
    except (StopIteration, FileNotFoundError):
        return []


def read_rows(folder, name):
    return list(csv.DictReader(read_lines(folder, name)))


def await_record(is_recorded):
    """Gives Wattshed time to record something. If it never does, the check says what is missing."""
    deadline = time.monotonic() + RECORDING_PATIENCE_S
    while is_under_wattshed() and not is_recorded() and time.monotonic() < deadline:
        time.sleep(0.1)


def await_row(folder, name, matches):
    await_record(lambda: any(map(matches, read_rows(folder, name))))


def await_rank(folder):
    """A rank reports no steps until it has opened NVML, which can take a real driver a while."""

    def is_recorded():
        events = map(json.loads, read_lines(folder, "events.jsonl"))
        return int(os.environ["LOCAL_RANK"]) in (event.get("rank") for event in events)

    await_record(is_recorded)


def run_ahead(job, folder):
    """Enqueues some steps behind a long stretch of work, and times them with events.

    If that work is still running when the last step has been enqueued, then nothing has waited
    for the GPU, and the host's speed has no part in the steps' times. A mark that followed the
    host would be over before the first step began.
    """
    gpu = job.gpu
    await_rank(folder)
    for attempt, head_start_s in enumerate(HEAD_STARTS_S):
        gpu.work(head_start_s)
        start, phase = gpu.event(), f"attempt-{attempt}"
        with job.phase(phase):
            job.step()  # which, for Wattshed, includes the head start
            first, events = job.steps_marked - 1, [gpu.event()]
            for extra_s in EXTRA_S:
                gpu.work(extra_s)
                job.step()
                events.append(gpu.event())
            pending_s = gpu.wait(start)
            gpu.wait(events[-1])
            if not job.on_all_ranks(pending_s > 0):
                continue
            steps = list(range(first, job.steps_marked - 1))
            if steps:
                await_steps_and_phase(folder, steps[-1], gpu.uuid, phase)
            return {
                "uuid": gpu.uuid,
                "steps": steps,
                "time_s": gpu.intervals(events),
                "phase": phase,
                "phase_pending_s": pending_s,
            }
    return None


def await_steps_and_phase(folder, step, gpu_uuid, phase):
    await_row(folder, "steps.csv", lambda row: int(row["step"]) >= step)
    await_row(folder, "power.csv", lambda row: (row["gpu"], row["phase"]) == (gpu_uuid, phase))


def load(folder):
    """Reads the energy counter on each side of a load, while the GPU is idle."""
    gpu, nvml = Gpu(0), Nvml()
    device = nvml.device(gpu.uuid)

    def await_readings():
        now_s = time.time()
        await_row(folder, "power.csv", lambda row: float(row["timestamp"]) > now_s + 0.2)

    def read_counter():
        await_readings()
        reading = [time.time(), nvml.energy_mj(device), time.time()]
        await_readings()
        return reading

    before = read_counter()
    gpu.work(LOAD_S)
    gpu.wait(gpu.event())
    return {"before": before, "after": read_counter()}


class JobConfig(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("rank", c_int),
        ("ranks", c_int),
        ("gpu_uuid", c_char_p),
        ("workload", c_char_p),
        ("all_gather", c_void_p),
        ("all_gather_context", c_void_p),
    )


class ApiJob:
    """Marks its own steps through the C API. Each has one pass, so its span is that pass's time."""

    def __init__(self):
        self.gpu, self.steps_marked, self.passes = Gpu(0), 0, []
        self.library = ctypes.CDLL(os.environ["WATTSHED_LIBRARY"])
        self.library.ws_job_open.restype = c_void_p
        config = JobConfig(ctypes.sizeof(JobConfig), 0, 1, self.gpu.uuid.encode(), b"test-gpu")
        self.handle = c_void_p(self.library.ws_job_open(ctypes.byref(config)))

    def step(self):
        gpu = self.gpu
        self.library.ws_pass_begin(self.handle, gpu.stream, 0, 0, 0)
        start = gpu.event()
        gpu.work(0.02 * (1 + self.steps_marked % 3))
        self.passes.append((start, gpu.event()))
        self.library.ws_pass_end(self.handle, gpu.stream)
        gpu.work(0.02)
        self.library.ws_step(self.handle, gpu.stream)
        self.steps_marked += 1

    @contextmanager
    def phase(self, name):
        self.library.ws_phase_begin(self.gpu.stream, name.encode())
        yield
        self.library.ws_phase_end(self.gpu.stream)

    def on_all_ranks(self, truth):
        return truth


def api(folder):
    job = ApiJob()
    job.step()
    ahead = run_ahead(job, folder)
    if ahead:
        ahead["span_s"] = [job.gpu.between(*events) for events in job.passes[-len(EXTRA_S) :]]
    job.library.ws_job_close(job.handle)
    return {"ahead": ahead}


def filler(folder):
    """Asks for the filler as a session would, which only a run that sets power limits does.

    The table's layout is that of src/policy/ramp/filler_control.h.
    """
    nvml, key = Nvml(), 0xCBF29CE484222325
    with open(os.environ["WATTSHED_SESSION"] + ".filler", "w+b") as file:
        file.truncate(mmap.PAGESIZE)
        table = mmap.mmap(file.fileno(), 0)
    struct.pack_into("i", table, 0, 1)
    job = ApiJob()
    device = nvml.device(job.gpu.uuid)
    for byte in job.gpu.uuid.encode():
        key = (key ^ byte) * 0x100000001B3 % 2**64
    struct.pack_into("Qd", table, 32, key, 1)

    def ran_s():
        return struct.unpack_from("d", table, 24)[0]

    def mean_w(asks):
        from_s, from_mj = time.monotonic(), nvml.energy_mj(device)
        while time.monotonic() < from_s + FILLING_S:
            if asks:
                struct.pack_into("d", table, 8, time.monotonic())
            time.sleep(0.02)
        return (nvml.energy_mj(device) - from_mj) / 1e3 / (time.monotonic() - from_s)

    job.step()
    await_rank(folder)
    result = {"idle_w": mean_w(False), "filling_w": mean_w(True), "ran": ran_s() > 0}
    job.step()
    job.gpu.wait(job.gpu.event())
    mean_w(False)
    stopped_s = ran_s()
    mean_w(False)
    result["stopped"] = ran_s() == stopped_s
    job.library.ws_job_close(job.handle)
    return result


WITHOUT_PYTORCH = {"load": load, "api": api, "filler": filler}


def run_rank(folder, name, rank, ranks):
    os.environ["LOCAL_RANK"] = str(rank)
    if name in WITHOUT_PYTORCH:
        result = WITHOUT_PYTORCH[name](folder)
    else:
        import torch_jobs

        result = torch_jobs.run(folder, name, rank, ranks)
    (folder / f"{name}-{rank}.json").write_text(json.dumps(result))


def run_job(folder, name, timeout_s):
    """Gives each rank a process, which exits as a job's would. Returns whether all succeeded."""
    ranks = len(os.environ["CUDA_VISIBLE_DEVICES"].split(",")) if name in DISTRIBUTED else 1
    running, succeeded = set(), True
    print(f"job {name}", flush=True)
    for rank in range(ranks):
        if not (pid := os.fork()):
            faulthandler.enable()
            faulthandler.dump_traceback_later(timeout_s, exit=True)
            run_rank(folder, name, rank, ranks)
            sys.exit()
        running.add(pid)
    while running:
        pid, status = os.wait()
        running.discard(pid)
        if status:
            succeeded = False
            print(f"job {name} ended with status {os.waitstatus_to_exitcode(status)}", flush=True)
            for other in running:
                os.kill(other, signal.SIGKILL)
    return succeeded


def main(folder, usual_s, *names):
    # Importing before the forks saves seconds for each rank, but real CUDA may not survive a fork.
    if SIMULATED and set(names) - set(WITHOUT_PYTORCH):
        gc.disable()
        import torch._dynamo  # noqa: F401

        gc.freeze()
        gc.enable()
    results = [run_job(Path(folder), name, time_limit_s(name, float(usual_s))) for name in names]
    os._exit(not all(results))  # since unloading PyTorch once more would only take time


if __name__ == "__main__":
    main(*sys.argv[1:])
