"""The checks. Each gives a sentence with its figures, or raises Failed or Skipped.

Nothing here may change a GPU, so Wattshed is run only as `doctor`, `measure` and `run --dry-run`.
Under the simulator no verdict depends on the host's speed.
"""

import json
import math
import re
import sys
from functools import partial

from driver import SIMULATED
from jobs import DISTRIBUTED, EXTRA_S, LOAD_S, read_rows, time_limit_s
from machine import HERE, Failed, Skipped, last_line, package_folder

BASIS = "simulated" if SIMULATED else "measured"

MEASURE = ("measure", "--interval", "50ms")
DRY_RUN = ("run", "--dry-run", "--interval", "50ms")

# Each PyTorch job, and the one without Wattshed that must give the same losses.
REFERENCES = {
    "eager": "eager",
    "cost": "cost",
    "side-stream": "eager",
    "graph": "graph",
    "ddp": "ddp",
    "fsdp": "fsdp",
    "compile": "compile",
    "tracer": "eager",
}
NAMES = ("doctor", "measure", "bound", "api", "filler", *REFERENCES)

# Wattshed's events and the job's are only microseconds apart, unless another process has a turn on
# the GPU between them. Steps differ by 20 ms, and a mark that followed the host would be 90 ms out.
MOST_ERROR_S = 0.005

# A phase should show within one reading. The rest is for a slow driver call or a busy host.
MOST_PHASE_DELAY_S = 0.5

# Both sides read one counter, and the readings' times are allowed for separately.
MOST_ENERGY_ERROR = 0.02

# The hooks should add about 0.1 ms to a step that takes the host several times as long.
MOST_COST_RATIO = 2

PYTHON_ERROR = re.compile(r"(?m)\b(?:\w*(?:Error|Exception): |Fatal Python error: |Timeout \().*")
HOOK_FAILURE = re.compile(r"wattshed: .*(is disabled in this process|cannot be hooked).*")
NO_TRACER = re.compile(r"no kernel tracer|cannot be loaded|another profiler has set")


def require(condition, complaint):
    if not condition:
        raise Failed(complaint)


def last_error(log):
    """Gives the last of Python's own complaints in a job's messages, or else their last line."""
    errors = PYTHON_ERROR.findall(log.read_text(errors="replace"))
    return errors[-1] if errors else last_line(log)


def check_steps(rows, ahead):
    """Gives the largest difference between Wattshed's times and the job's own."""
    require(
        len(ahead["steps"]) == len(EXTRA_S),
        f"{len(EXTRA_S)} steps were marked as {len(ahead['steps'])}",
    )
    by_step, errors_s = {int(row["step"]): row for row in rows}, []
    for column in "time_s", "span_s":
        own_times_s = ahead.get(column, ahead["time_s"])  # a loop's passes fill its step
        for i, step in enumerate(ahead["steps"]):
            require(step in by_step, f"step {step} is not in steps.csv")
            seen_s, own_s = float(by_step[step][column]), own_times_s[i]
            errors_s.append(abs(seen_s - own_s))
            require(
                errors_s[-1] <= MOST_ERROR_S,
                f"step {step} has {column} {seen_s:.4f}, but the job's events give {own_s:.4f}",
            )
    return max(errors_s)


def check_phase(rows, ahead):
    """Gives how long after the GPU reached the phase a reading first showed it."""
    wanted = (ahead["uuid"], ahead["phase"])
    times_s = [float(row["timestamp"]) for row in rows if (row["gpu"], row["phase"]) == wanted]
    delays_s = [time_s - ahead["phase_pending_s"] for time_s in times_s]
    require(delays_s, "no reading in power.csv has the job's phase")
    # One reading may have been under way when the phase began.
    require(
        sum(delay_s < 0 for delay_s in delays_s) <= 1,
        f"the phase began {-delays_s[0]:.2f} s before the GPU reached it",
    )
    require(
        SIMULATED or delays_s[0] <= MOST_PHASE_DELAY_S,
        f"the phase began {delays_s[0]:.2f} s after the GPU reached it",
    )
    return max(delays_s[0], 0)


def check_passes(result):
    require(
        result["marked_streams"] == [result["stream"]],
        f"the job's stream is {result['stream']}, but marks went to {result['marked_streams']}",
    )
    for kind, marked_as in result["marked_as"]:
        require(kind == marked_as, f"a kernel of the {kind} pass was marked as {marked_as}")


def check_losses(losses, reference):
    """One job may have taken more steps than the other. Gives how many were compared."""
    count = min(len(losses), len(reference))
    require(all(map(math.isfinite, losses)) and losses[-1] < losses[0], "the job did not learn")
    require(losses[:count] == reference[:count], "the losses differ from those without Wattshed")
    return count


class Checks:
    def __init__(self, machine, gpus, timeout_s):
        self.machine, self.found, self.timeout_s = machine, gpus, timeout_s
        self.gpus = [gpu for gpu in gpus if gpu["model"] == gpus[0]["model"]][:2]
        self.versions, self.references, self.load = {}, {}, None

    def _gpus_for(self, name):
        if not self.gpus:
            raise Skipped("the driver did not list its GPUs")
        return self.gpus if name in DISTRIBUTED else self.gpus[:1]

    def _results(self, folder, name):
        paths = [folder / f"{name}-{rank}.json" for rank in range(len(self._gpus_for(name)))]
        return [json.loads(path.read_text()) for path in paths]

    def _limit_s(self, names):
        """A job that hangs should first reach its own limit, at which it prints its stacks."""
        return sum(time_limit_s(name, self.timeout_s) for name in names) + 10

    def _wattshed(self):
        if not self.machine.wattshed:
            raise Skipped("there is no Wattshed to test")
        return self.machine.wattshed

    def _run(self, name, wrapper):
        """Gives a job's folder, what each rank saw, and Wattshed's summary."""
        program, gpus, folder = self._wattshed(), self._gpus_for(name), self.machine.folder(name)
        job = [sys.executable, HERE / "jobs.py", folder, self.timeout_s, name]
        command = [program, *wrapper, "--json", "-o", folder / "run", "--", *job]
        status = self.machine.call(folder / "job", command, self._limit_s([name]), gpus)
        require(status == 0, f"the job failed: {last_error(folder / 'job.err')}")
        if trouble := HOOK_FAILURE.search((folder / "job.err").read_text(errors="replace")):
            raise Failed(trouble[0])
        require((folder / "run/summary.json").exists(), last_line(folder / "job.err"))
        summary = json.loads((folder / "run/summary.json").read_text())
        require(summary["basis"] == BASIS, f"the summary's figures are {summary['basis']}")
        obstacle = summary.get("obstacle")
        require(not obstacle or "before it was learnt" in obstacle, obstacle)
        return folder, self._results(folder, name), summary

    def _reference(self, name):
        if not package_folder("torch"):
            raise Skipped("this Python has no PyTorch")
        if REFERENCES[name] not in self.references:
            raise Skipped("the job did not run without Wattshed")
        return self.references[REFERENCES[name]]

    def doctor(self):
        log = self.machine.folder("doctor") / "doctor"
        status = self.machine.call(log, [self._wattshed(), "doctor", "--json"], self.timeout_s)
        report = json.loads(log.with_suffix(".out").read_text())
        faults = [each["text"] for each in report["findings"] if each["grade"] == "no measuring"]
        require(status == 0 and report["can_measure"], "; ".join(faults) or f"status {status}")
        gpu = self._gpus_for("doctor")[0]
        seen = next((each for each in report["by_gpu"] if each["uuid"] == gpu["uuid"]), None)
        require(seen and seen["model"] == gpu["model"], f"it does not list the {gpu['model']}")
        limit_w, period_s = (gpu["limit_mw"] or 0) / 1e3, seen["counter_period_s"]
        # It shows the enforced limit, which can be below the one that was set.
        require(
            not limit_w or 0 < (seen["limit_w"] or 0) <= limit_w + 1,
            f"it gives a limit of {seen['limit_w']} W, and the driver {limit_w:.0f} W",
        )
        require(period_s or not gpu["has_counter"], "it did not see the energy counter move")
        counter = (
            f"a counter that steps every {1e3 * period_s:.0f} ms" if period_s else "no counter"
        )
        return f"{seen['model']} with a limit of {seen['limit_w']} W and {counter} ({BASIS})"

    def _measure_load(self):
        self.load = self.load or self._run("load", MEASURE)
        return self.load

    def measure(self):
        if not self._gpus_for("load")[0]["has_counter"]:
            raise Skipped("this GPU has no energy counter")
        folder, [result], summary = self._measure_load()
        rows = [row for row in read_rows(folder, "power.csv") if row["energy_j"]]
        totals_j = [float(row["energy_j"]) for row in rows]

        def bracket(from_s, _, to_s):
            """What Wattshed had counted just before a raw reading, and just after it."""
            before = sum(float(row["timestamp"]) < from_s for row in rows)
            after = sum(float(row["timestamp"]) <= to_s for row in rows)
            require(before and after < len(rows), "power.csv does not cover the job")
            return totals_j[max(before - 2, 0)], totals_j[min(after + 1, len(rows) - 1)]

        start_j, end_j = bracket(*result["before"]), bracket(*result["after"])
        least_j, most_j = end_j[0] - start_j[1], end_j[1] - start_j[0]
        raw_j = (result["after"][1] - result["before"][1]) / 1e3
        figures = f"{least_j:.0f} to {most_j:.0f} J against the raw counter's {raw_j:.0f} J"
        slack_j = MOST_ENERGY_ERROR * raw_j
        require(raw_j > 0 and least_j - slack_j <= raw_j <= most_j + slack_j, figures)
        require(summary["energy_source"] == "counter", "the summary does not use the counter")
        require(
            abs(summary["energy_j"] - totals_j[-1]) <= MOST_ENERGY_ERROR * totals_j[-1],
            f"the summary has {summary['energy_j']:.0f} J, and power.csv {totals_j[-1]:.0f} J",
        )
        # The load is steady and uses most of the energy, so this catches a wrong unit or sensor.
        peak_w = summary["max_reading_w"]
        require(
            SIMULATED or 1 / 3 < peak_w * LOAD_S / raw_j < 3,
            f"readings of up to {peak_w:.0f} W do not fit {raw_j:.0f} J in about {LOAD_S} s",
        )
        return f"{figures}, at up to {peak_w:.0f} W ({BASIS})"

    def bound(self):
        """The load multiplies in registers, and stores one number."""
        if not self._gpus_for("load")[0]["has_gpm"]:
            raise Skipped("this GPU has no GPM metrics")
        bound = self._measure_load()[2]["job"]["bound"]
        require(bound, "the driver has GPM metrics, but the summary has none")
        figures = (
            f"{bound['compute']:.0%} computing and {bound['memory']:.0%} moving memory, "
            f"of {bound['busy_s']:.1f} s busy under a load of about {LOAD_S} s"
        )
        require(1 / 3 < bound["busy_s"] / LOAD_S < 3, figures)
        require(bound["compute"] > max(2 * bound["memory"], 0.1), figures)
        return f"{figures} ({BASIS})"

    def _check_marks(self, folder, results):
        steps, readings = read_rows(folder, "steps.csv"), read_rows(folder, "power.csv")
        error_s = delay_s = 0
        for rank, result in enumerate(results):
            require(result["ahead"], "the host never got ahead, so something waits for the GPU")
            own = [row for row in steps if int(row["rank"]) == rank]
            error_s = max(error_s, check_steps(own, result["ahead"]))
            delay_s = max(delay_s, check_phase(readings, result["ahead"]))
        return (
            f"times within {1e3 * error_s:.3f} ms of the job's events, "
            f"phase seen after {1e3 * delay_s:.0f} ms ({BASIS}); no waiting"
        )

    def api(self):
        folder, results, _ = self._run("api", DRY_RUN)
        return self._check_marks(folder, results)

    def filler(self):
        if not self._gpus_for("filler")[0]["has_counter"]:
            raise Skipped("this GPU has no energy counter")
        _, [result], summary = self._run("filler", MEASURE)
        troubles = [warning for warning in summary["warnings"] if "filler" in warning]
        require(result["ran"] and not troubles, "; ".join(troubles) or "the filler never ran")
        require(result["stopped"], "the filler went on after it was no longer asked for")
        figures = f"{result['filling_w']:.0f} W at full load, and {result['idle_w']:.0f} W without"
        require(SIMULATED or result["filling_w"] > 1.2 * result["idle_w"], figures)
        return f"{figures} ({BASIS})"

    def pytorch(self, wanted):
        """Runs the jobs without Wattshed, so that a fault of theirs is not taken for one of its."""
        if not package_folder("torch"):
            raise Skipped("this Python has no PyTorch")
        names = list(dict.fromkeys(REFERENCES[name] for name in wanted))
        folder, gpus = self.machine.folder("pytorch"), self._gpus_for("ddp")
        command = [sys.executable, HERE / "jobs.py", folder, self.timeout_s, *names]
        try:
            self.machine.call(folder / "jobs", command, self._limit_s(names), gpus)
        finally:
            for name in names:
                if len(list(folder.glob(f"{name}-*.json"))) == len(self._gpus_for(name)):
                    self.references[name] = results = self._results(folder, name)
                    self.versions.update(pytorch=results[0]["pytorch"], cuda=results[0]["cuda"])
        failed = ", ".join(name for name in names if name not in self.references)
        require(not failed, f"{failed} failed without Wattshed: {last_error(folder / 'jobs.err')}")
        return f"PyTorch {self.versions['pytorch']} runs the jobs without Wattshed"

    def marks(self, name):
        if name == "side-stream" and SIMULATED:
            raise Skipped("a simulated job has only one stream")
        references = self._reference(name)
        folder, results, _ = self._run(name, DRY_RUN)
        for rank, result in enumerate(results):
            count = check_losses(result["losses"], references[rank]["losses"])
            check_passes(result)
        if not results[0]["ahead"] and not references[0]["ahead"]:
            raise Skipped("the host does not run ahead of the GPU even without Wattshed")
        ranks = f" on {len(results)} ranks" if len(results) > 1 else ""
        return f"{self._check_marks(folder, results)}; {count} equal losses{ranks}"

    def cost(self):
        [plain] = self._reference("cost")
        folder, [hooked], _ = self._run("cost", DRY_RUN)
        check_losses(hooked["losses"], plain["losses"])
        marked, taken = len(read_rows(folder, "steps.csv")), len(hooked["losses"])
        require(marked >= taken / 2, f"only {marked} of {taken} steps were recorded")
        plain_us, hooked_us = 1e6 * plain["step_s"], 1e6 * hooked["step_s"]
        figures = (
            f"a host-bound step takes {hooked_us:.0f} us with hooks and {plain_us:.0f} us without, "
            f"or {hooked_us / plain_us:.2f} times as long ({BASIS})"
        )
        require(SIMULATED or hooked_us <= MOST_COST_RATIO * plain_us, figures)
        return figures

    def tracer(self):
        [plain] = self._reference("tracer")
        _, [result], summary = self._run("tracer", (*DRY_RUN, "--kernels"))
        launches, obstacle = (summary["kernel_tuning"][key] for key in ("launches", "obstacle"))
        count = check_losses(result["losses"], plain["losses"])
        if NO_TRACER.search(obstacle or ""):
            raise Skipped(obstacle)
        require(launches, f"no kernel was timed: {obstacle}")
        # On a real GPU each of the two layers adds a matrix product to two passes, at the least.
        least = result["own_launches"] + (0 if SIMULATED else 4)
        require(launches >= least, f"{launches} of a step's {least} or more launches were timed")
        requests = summary["dry_run"]["requests"]
        require(requests, "no request for a clock was written down")
        return (
            f"{launches} launches timed in a step, {requests} clock requests written down "
            f"({BASIS}); {count} equal losses"
        )

    def settings(self):
        self._gpus_for("settings")
        now = self.machine.describe("after", self.timeout_s / 3)["gpus"]
        require(now == self.found, f"the GPUs were {self.found}, and are now {now}")
        clocks = any(mhz for gpu in now for mhz in gpu["application_mhz"])
        unread = "" if clocks else "; the driver reports no application clocks"
        return f"power limits{' and application clocks' * clocks} are as they were{unread}"

    def select(self, names):
        """Gives the checks with these names, and those that they need, in the order to run them."""
        wanted = [name for name in REFERENCES if name in names]
        checks = {name: partial(self.marks, name) for name in REFERENCES}
        checks.update(doctor=self.doctor, measure=self.measure, bound=self.bound, api=self.api)
        checks.update(cost=self.cost, filler=self.filler, tracer=self.tracer)
        chosen = [(name, checks[name]) for name in NAMES if name in names]
        if wanted:
            chosen.insert(len(chosen) - len(wanted), ("pytorch", partial(self.pytorch, wanted)))
        return chosen
