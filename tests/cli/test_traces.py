"""`analyze` on profiler traces, alone and beside a power log."""

import gzip
import json
import os
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

from .harness import ROOT, WATTSHED, Case

FIXTURES = ROOT / "tests/fixtures/trace"
RANKS = [FIXTURES / "rank0.json", FIXTURES / "rank1.json"]
FIRST_KERNEL = datetime(2025, 1, 1, 1, tzinfo=UTC)
CLASSES = ("compute", "memory", "communication", "copies", "idle")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


class Traces(Case):
    def analyze(self, *arguments, zone="UTC"):
        done = self.call(WATTSHED, "analyze", "--json", *arguments, env={**os.environ, "TZ": zone})
        return json.loads(done.stdout)

    def refusal(self, *arguments):
        env = {**os.environ, "TZ": "UTC"}
        return self.call(WATTSHED, "analyze", *arguments, status=2, env=env).stderr

    def assert_split(self, result, *times_ms):
        for name, time_ms in zip(CLASSES, times_ms, strict=True):
            self.assertAlmostEqual(result["split"][name]["time_s"] * 1e3, time_ms, 3, name)

    def assert_warns(self, result, part):
        self.assertIn(part, " ".join(result["warnings"]))

    def write_trace(self, name, kernels, rank=0):
        events, at_us = [], 0
        for kernel, duration_us in kernels:
            events.append(
                {"ph": "X", "cat": "kernel", "name": kernel, "ts": at_us, "dur": duration_us}
            )
            at_us += duration_us
        trace = {"distributedInfo": {"rank": rank}, "traceEvents": events}
        (self.folder / name).write_text(json.dumps(trace))
        return name

    def write_log(self, hours, form="%Y/%m/%d %H:%M:%S.%f", more_s=0, gpus=(0, 1)):
        """GPU 1 draws 300 W. GPU 0 draws 400 W at its limit until 40 ms in, and then 100 W."""
        lines = ["timestamp, index, power.draw [W], clocks_event_reasons.sw_power_cap"]
        for ms in [*range(-50, 150, 5), *range(1000, 1000 * more_s, 4000)]:
            time = (FIRST_KERNEL + timedelta(hours=hours, milliseconds=ms)).strftime(form)
            first = "400.00 W, Active" if ms < 40 else "100.00 W, Not Active"
            readings = [first] + ["300.00 W, Not Active"] * (len(gpus) - 1)
            lines += [f"{time}, {gpu}, {rest}" for gpu, rest in zip(gpus, readings, strict=True)]
        (self.folder / "power.csv").write_text("\n".join(lines) + "\n")
        return "power.csv"

    def test_each_form(self):
        cases = {
            FIXTURES / "rank0.json": (4, 95, (40, 15, 40, 2, 3)),
            FIXTURES / "old.json": (2, 0.8, (0.6, 0.2, 0, 0.15, 0.05)),
            FIXTURES / "not_quite_json.json": (1, 0.3, (0, 0.3, 0, 0.1, 0)),
            FIXTURES / "cuda_gpu_trace.csv": (5, 8.5, (11, 0.5, 5, 1.25, 2.25)),
            FIXTURES / "gputrace.csv": (2, 0.8, (0.6, 0.2, 0, 0.1, 0.1)),
        }
        for path, (kernels, busy_ms, split_ms) in cases.items():
            with self.subTest(path.name):
                result = self.analyze(path)
                self.assertEqual((result["kernels"], result["warnings"]), (kernels, []))
                self.assertAlmostEqual(result["busy_s"] * 1e3, busy_ms, 3)
                self.assert_split(result, *split_ms)

    def test_a_summary_does_not_know_idle_time(self):
        for name, kernels, busy_s in (
            ("cuda_gpu_kern_sum.csv", 135, 0.1),
            ("gpukernsum.csv", 6, 8e-4),
        ):
            result = self.analyze(FIXTURES / name)
            self.assertEqual(result["kernels"], kernels)
            self.assertAlmostEqual(result["busy_s"], busy_s)
            self.assertIsNone(result["split"]["idle"]["time_s"])
            self.assert_warns(result, "no timeline")
        self.assertIn(
            "one kind", self.refusal(FIXTURES / "gpukernsum.csv", FIXTURES / "gputrace.csv")
        )
        self.assertIn("is a summary", self.refusal(FIXTURES / "gpukernsum.csv", self.write_log(0)))

    def test_gzip_whole_or_cut(self):
        packed = gzip.compress(RANKS[0].read_bytes())
        (self.folder / "whole").write_bytes(packed)
        (self.folder / "cut").write_bytes(packed[:-60])
        self.assert_split(self.analyze("whole"), 40, 15, 40, 2, 3)
        self.assert_warns(self.analyze("cut"), "truncated")

    def test_the_straggler_is_named(self):
        result = self.analyze(*reversed(RANKS))
        self.assertEqual(result["straggler"], "rank 1")
        self.assertAlmostEqual(result["by_rank"][0]["waited_s"], 0.03)
        self.assertEqual(self.analyze(FIXTURES / "cuda_gpu_trace.csv")["straggler"], "GPU 1")
        text = " ".join(self.call(WATTSHED, "analyze", *RANKS).stdout.split())
        self.assertIn("wait for rank 1: 30 ms", text)
        self.assertIn("a guess from its name", text)

    def test_unlike_traces_name_no_straggler(self):
        short = self.write_trace("short.json", [("nccl", 10)], rank=1)
        result = self.analyze(RANKS[0], short)
        self.assertIsNone(result["straggler"])
        self.assert_warns(result, "waits are unknown")

    def test_two_clocks(self):
        high = self.write_trace("high.json", [("gemm", 1000), ("gelu", 2000)])
        low = self.write_trace("low.json", [("gemm", 1040), ("gelu", 2800)])
        result = self.analyze(low, high, "--clocks", "1000,1.4GHz")
        self.assertEqual((result["class_from"], result["warnings"]), ("clocks", []))
        self.assert_split(result, 2, 1, 0, 0, 0)
        self.assertAlmostEqual(result["by_kernel"][1]["core_sensitivity"], 0.1)
        self.assert_warns(self.analyze(low, high, "--clocks", "1400,1000"), "check the order")
        self.assert_warns(self.analyze(low, high), "set --clocks")
        self.assertIn("too close", self.refusal(low, high, "--clocks", "1400,1410"))
        self.assertIn("does not fit 1 trace", self.refusal(low, "--clocks", "1400,1000"))

    def assert_energy(self, result, aligned_by):
        self.assertEqual(result["power"]["aligned_by"], aligned_by)
        self.assertAlmostEqual(result["power"]["energy_j"], 16 + 6 + 30, 2)
        self.assertAlmostEqual(result["power"]["power_limited_s"], 0.04, 4)
        self.assertAlmostEqual(result["by_rank"][0]["split"]["compute"]["energy_j"], 16, 2)

    def test_the_logs_zone_is_found(self):
        result = self.analyze(*RANKS, self.write_log(5.5))
        self.assert_energy(result, "guessed_zone")
        self.assert_warns(result, "UTC+5.5")
        result = self.analyze(self.write_log(-7), *RANKS, zone="MST7")
        self.assert_energy(result, "guessed_zone")
        self.assertEqual(result["warnings"], [])

    def test_a_long_log_needs_its_zone(self):
        log = self.write_log(-7, more_s=7200)
        self.assertIn("--log-zone", self.refusal(*RANKS, log))
        for zone in "-07:00", "UTC-7", "-0700":
            self.assert_energy(self.analyze(*RANKS, log, f"--log-zone={zone}"), "dates")
        self.assertIn("not a zone", self.refusal(*RANKS, log, "--log-zone", "Denver"))

    def test_a_zone_in_the_log_outranks_the_machines(self):
        log = self.write_log(2, "%Y-%m-%dT%H:%M:%S.%f+02:00", more_s=7200)
        self.assert_energy(self.analyze(*RANKS, log, zone="CET-1"), "dates")

    def test_a_log_from_another_day(self):
        log = self.write_log(100)
        self.assertIn("do not overlap", self.refusal(*RANKS, log))
        self.assertIn("do not overlap", self.refusal(*RANKS, log, "--log-zone", "UTC"))
        self.assert_energy(self.analyze(*RANKS, log, "--first-kernel", "50ms"), "option")
        self.assert_warns(self.analyze(*RANKS, log, "--first-kernel", "145ms"), "covers 50%")

    def test_a_run_folder_keeps_its_basis(self):
        run = self.folder / "run"
        run.mkdir()
        (run / "run.json").write_text('{"version": 1, "basis": "simulated"}')
        start_s = FIRST_KERNEL.timestamp()
        rows = [f"{start_s + i},GPU-ab12,250,{1000 + 200 * i}\n" for i in range(-2, 3)]
        (run / "power.csv").write_text("".join(["timestamp,gpu,power_w,energy_j\n", *rows]))
        power = self.analyze(RANKS[0], "run", "--price", "0.36")["power"]
        self.assertEqual((power["basis"], power["aligned_by"]), ("simulated", "dates"))
        self.assertAlmostEqual(power["energy_j"], 20, 2)
        self.assertAlmostEqual(power["cost"], 2e-6, 9)
        self.assertIsNone(power["power_limited_s"])

    def test_an_undated_trace_starts_with_the_log(self):
        result = self.analyze(FIXTURES / "cuda_gpu_trace.csv", self.write_log(0, more_s=10))
        self.assertAlmostEqual(result["power"]["first_kernel_s"], 2)
        self.assertAlmostEqual(result["power"]["energy_j"], 1 + 3, 4)
        self.assert_warns(result, "--first-kernel")

    def test_gpus_are_paired(self):
        result = self.analyze(RANKS[1], self.write_log(0))
        self.assertAlmostEqual(result["power"]["energy_j"], 30, 2)
        result = self.analyze(*RANKS, self.write_log(0, gpus=(4, 5)))
        self.assertEqual([rank["log_gpu"] for rank in result["by_rank"]], ["4", "5"])
        self.assert_warns(result, "paired in order")
        self.assertIn("cannot tell which", self.refusal(*RANKS, self.write_log(0, gpus=(0,))))

    def pair(self, ranks, watts, *options, status=0):
        """Each rank is its number, its device and how many it sees. Each trace lasts 1 s."""
        start_us = FIRST_KERNEL.timestamp() * 1e6
        for rank, device, visible in ranks:
            kernel = {"ph": "X", "cat": "kernel", "name": "gemm", "ts": start_us, "dur": 1e6}
            trace = {
                "deviceProperties": [{"id": each} for each in range(visible)],
                "distributedInfo": {"rank": rank},
                "traceEvents": [kernel | {"args": {"device": device}}],
            }
            (self.folder / f"{rank}.json").write_text(json.dumps(trace))
        times_s = [start_us / 1e6 + tenth / 10 for tenth in range(-5, 15)]
        rows = [f"{at},{gpu},{power},\n" for at in times_s for gpu, power in watts.items()]
        (self.folder / "power.csv").write_text("".join(["timestamp,gpu,power_w,energy_j\n", *rows]))
        log = "." if (self.folder / "run.json").exists() else "power.csv"
        arguments = (*(f"{rank[0]}.json" for rank in ranks), log, *options)
        if status:
            return self.refusal(*arguments)
        result = self.analyze(*arguments)
        energies = [rank["energy_j"] for rank in result["by_rank"]] + [result["power"]["energy_j"]]
        return [energy and round(energy) for energy in energies]

    def test_a_job_that_saw_only_some_gpus_gets_the_busy_ones(self):
        ranks, busy = [(0, 0, 2), (1, 1, 2)], {0: 250, 1: 260, 2: 300, 3: 400}
        self.assertEqual(self.pair(ranks, busy | {0: 60, 1: 70}), [300, 400, 700])
        self.assertEqual(self.pair([(0, 3, 4), (1, 1, 4)], busy), [400, 260, 660])
        self.assertIn("cannot tell which", self.pair(ranks, busy, status=2))
        self.assertEqual(self.pair(ranks, busy, "--log-gpus", "3,2"), [400, 300, 700])
        self.assertIn("not in the power log", self.pair(ranks, busy, "--log-gpus=3,9", status=2))
        self.assertIn("one for each", self.pair(ranks, busy, "--log-gpus=3", status=2))

    def test_numbers_that_the_log_contradicts_are_refused(self):
        self.assertIn("idles at 20 W", self.pair([(0, 0, 2)], {0: 20, 1: 300}, status=2))
        two_nodes = [(0, 0, 2), (3, 1, 2)]
        self.assertIn("cannot tell which", self.pair(two_nodes, {0: 300, 1: 400}, status=2))

    def test_without_an_order_only_the_total_is_known(self):
        ranks, by_uuid = [(0, 0, 2), (1, 1, 2)], {"GPU-b": 400, "GPU-a": 300}
        self.assertEqual(self.pair([(0, 0, 1), (1, 0, 1)], {0: 300, 1: 400}), [None, None, 700])
        self.assertEqual(self.pair(ranks, by_uuid, "--html", "page.html"), [None, None, 700])
        run = {"version": 1, "basis": "measured", "gpus": ["GPU-a", "GPU-b"]}
        (self.folder / "run.json").write_text(json.dumps(run))
        self.assertEqual(self.pair(ranks, by_uuid), [300, 400, 700])

    def test_the_page_is_small_and_keeps_names_as_text(self):
        name = "<script>x='y'</script>"
        kernels = [(f"{name}{i}" + "&" * 2000, 10) for i in range(30)]
        traces = [self.write_trace(f"<img src=x>{i}", kernels, rank=i) for i in range(70)]
        self.call(WATTSHED, "analyze", *traces, "--html", "page.html")
        page = Page(self.folder / "page.html")
        self.assertLess((self.folder / "page.html").stat().st_size, 2e6)
        self.assertFalse(page.tags & {"script", "img", "link"})
        for part in name, "<img src=x>0", "Time (ms)", "64 of the 70 ranks":
            self.assertIn(part, page.text)
