"""`plan kernels`, on a table that is small enough to plan by hand."""

import json

from .harness import ROOT, WATTSHED, Case

TABLE = ROOT / "tests/fixtures/kernel_table/three.csv"
STEP = ROOT / "tests/fixtures/sequence/step.txt"


class Kernels(Case):
    def plan(self, *options, table=TABLE, sequence=STEP, status=0):
        command = (WATTSHED, "plan", "kernels", table, "--sequence", sequence, "--idle-power", 50)
        done = self.call(*command, *options, "--json", status=status)
        return done.stderr if status else json.loads(done.stdout)

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return name

    def test_changes_are_made_only_where_they_pay(self):
        result = self.plan("--switch-time", "1ms", "--slowdown", "2.5%")
        clocks = [launch["core_mhz"] for launch in result["kernels"]]
        self.assertEqual(clocks, [1400, 1050, 1050, 1400, 1400, 1050])
        self.assertEqual(result["plan"]["changes"], 4)
        self.assertAlmostEqual(result["plan"]["time_s"], 0.161 + 0.004)
        self.assertAlmostEqual(result["plan"]["energy_j"], 46.25 - 4.1 + 0.2)
        self.assertEqual(result["lower_bound_j"], result["plan"]["energy_j"])
        self.assertAlmostEqual(result["free_switching"]["energy_j"], 46.25 - 4.1)
        for coarser in "single_clock", "by_pass":
            self.assertAlmostEqual(result[coarser]["energy_j"], 46.25)

        slow = self.plan("--switch-time", "5ms", "--slowdown", "2.5%")
        self.assertEqual(slow["plan"]["changes"], 0)

    def test_the_memory_clock_changes_only_on_request_and_each_kernels_sensitivity_is_listed(self):
        result = self.plan("--switch-time", 0)
        self.assertEqual({launch["memory_mhz"] for launch in result["kernels"]}, {5000})
        gemm, copy, norm = result["by_kernel"]
        self.assertAlmostEqual(gemm["core_sensitivity"], 0.975)
        self.assertEqual(
            (gemm["memory_sensitivity"], copy["core_sensitivity"], copy["memory_sensitivity"]),
            (0, 0, 1),
        )
        self.assertEqual((norm["kernel"], norm["memory_sensitivity"]), ("norm<float, 2>", None))

        result = self.plan("--switch-time", 0, "--memory-clock")
        self.assertEqual(
            result["kernels"][0], {"kernel": "gemm", "core_mhz": 1400, "memory_mhz": 2500}
        )

    def test_a_trace_gives_its_busiest_gpus_kernels_in_order(self):
        launches = [("copy", 0, 30), ("gemm", 0, 10), ("other", 1, 20), ("gemm", 0, 50)]
        events = [
            {"ph": "X", "cat": "kernel", "name": name, "pid": gpu, "tid": 7, "ts": at, "dur": 5}
            | {"args": {"device": gpu}}
            for name, gpu, at in launches
        ]
        events.append({**events[0], "cat": "gpu_memcpy", "name": "Memcpy HtoD", "ts": 40})
        for text in json.dumps({"traceEvents": events}), json.dumps(events):
            result = self.plan(sequence=self.write("trace.json", text))
            self.assertEqual(
                [each["kernel"] for each in result["kernels"]], ["gemm", "copy", "gemm"]
            )
            self.assertIn("2 GPUs", result["warnings"][0])

    def test_passes_stack_into_a_pipeline(self):
        passes = "[forward 0]\ngemm\ncopy\n[forward 1]\ngemm\ngemm\ncopy\n"
        sequence = self.write("stages.txt", passes + passes.replace("forward", "backward"))
        options = ("--microbatches", 4, "--switch-time", "0.1ms")
        pipeline = self.plan(*options, sequence=sequence)["pipeline"]
        self.assertEqual(pipeline["plan"], pipeline["by_region"])
        self.assertLess(pipeline["plan"]["energy_j"], 0.97 * pipeline["by_pass"]["energy_j"])
        self.assertLessEqual(pipeline["plan"]["time_s"], 1.005 * pipeline["baseline"]["time_s"])
        self.assertEqual(len(pipeline["ops"]), 16)
        for op in pipeline["ops"]:
            self.assertEqual(sum(region["launches"] for region in op["regions"]), 2 + op["stage"])

        half = self.write("half.txt", passes)
        self.assertIn("backward", self.plan(*options, sequence=half, status=2))
        twice = self.write("twice.txt", passes * 2)
        self.assertIn("twice", self.plan(*options, sequence=twice, status=2))

    def test_bad_input_is_named(self):
        for text, reason in (
            ("gemm\nmissing\n", 'list.txt:2: the kernel "missing" is not in'),
            ("\n# nothing\n", "lists no kernels"),
            ("gemm\n[forward]\ncopy\n", "list.txt:2: the kernels before this are in no pass"),
            ("[forward]\n[backward]\ngemm\n", "list.txt:2: the pass before this has no kernels"),
            ("[sideways]\ngemm\n", "list.txt:1: this is not a pass"),
        ):
            self.assertIn(reason, self.plan(sequence=self.write("list.txt", text), status=2))
        rows = TABLE.read_text()
        for text, reason in (
            (rows + "copy,1050,5000,1,1\n", 'table.csv:10: "copy" is listed twice'),
            (rows.replace("copy,1400,5000", "copy,700,5000"), 'lacks "copy" at the top clocks'),
            (rows.replace("0.053", "0"), "table.csv:3: time"),
        ):
            self.assertIn(reason, self.plan(table=self.write("table.csv", text), status=2))
        self.assertIn("is an input", self.plan("--html", "table.csv", table="table.csv", status=2))
