"""Each page in a real browser."""

import csv
import json
import math

from cli.harness import BUILD, EXAMPLE, ROOT, WATTSHED, Case
from cli.site import Broker, MadeUpHistory

from .browser import Browser

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>&amp;'\""

SURVEY = """
const all = selector => [...document.querySelectorAll(selector)];
const box = element => element.getBoundingClientRect();
const front = document.body.innerText;
all('details').forEach(details => details.open = true);
return {
    front,
    text: document.body.innerText,
    tags: [...new Set(all('*').map(element => element.localName))],
    loaded: performance.getEntriesByType('resource').length,
    overflows: document.documentElement.scrollWidth > innerWidth,
    answer: all('.answer').map(answer => [answer.innerText, box(answer).bottom])[0],
    charts: all('svg').map(svg => ({
        top: box(svg).top,
        height: box(svg).height,
        titles: [...svg.querySelectorAll('.axis')].map(title => title.textContent),
        ticks: [...svg.querySelectorAll('text')].filter(t => isFinite(t.textContent)).length,
        clipped: [...svg.querySelectorAll('text')].filter(
            t => box(t).left < box(svg).left - 2 || box(t).right > box(svg).right + 2
        ).map(t => t.textContent),
    })),
};
"""

# The band's highest point, read off the first chart's own y axis.
PEAK = """
const svg = document.querySelector('svg');
const ticks = [...svg.querySelectorAll('text[text-anchor=end]:not(.note)')]
    .map(tick => [+tick.getAttribute('y') - 4, +tick.textContent]);
const [[y0, w0], [y1, w1]] = [ticks[0], ticks.at(-1)];
return w0 + (svg.querySelector('.band').getBBox().y - y0) * (w1 - w0) / (y1 - y0);
"""

# Marks and the power's line, in the units of the first chart's own x axis.
MARKS = """
const svg = document.querySelector('svg');
const ticks = [...svg.querySelectorAll('text[text-anchor=middle]:not([class])')]
    .map(tick => [+tick.getAttribute('x'), +tick.textContent]);
const [[x0, t0], [x1, t1]] = [ticks[0], ticks.at(-1)];
const time = x => t0 + (x - x0) * (t1 - t0) / (x1 - x0);
const line = [...svg.querySelector('.line').getAttribute('d').matchAll(/[ML]([\\d.]+) ([\\d.]+)/g)];
const lowest = Math.max(...line.map(point => +point[2]));
return {
    spans: [...svg.querySelectorAll('.span')].map(span => [span.getBBox(), span.textContent])
        .map(([box, tip]) => ({from: time(box.x), to: time(box.x + box.width), tip})),
    steps: [...svg.querySelectorAll('.tick')].map(t => [t.textContent, time(+t.getAttribute('x'))]),
    lowest: line.filter(point => +point[2] == lowest).map(point => time(+point[1])),
};
"""

# Where the first chart's labels and shaded spans lie.
CLOCK = """
const all = selector => [...document.querySelector('svg').querySelectorAll(selector)];
return {
    ticks: Object.fromEntries(all('text').map(t => [t.textContent, +t.getAttribute('x')])),
    spans: all('.span').map(span => span.getBBox()).map(box => [box.x, box.x + box.width]),
};
"""

TEXT = "return document.body.innerText"

RANKS = """
document.querySelectorAll('details').forEach(details => details.open = true);
return [...document.querySelectorAll('svg[aria-label^="Each rank"]')].map(
    svg => [...svg.querySelectorAll('rect:has(title)')].map(
        bar => ({width: bar.getBBox().width, colour: getComputedStyle(bar).fill})));
"""


class Pages(Case):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def table(self, name, rows):
        with (self.folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        return name

    def check(self, answer, *shown):
        page = self.folder / "page.html"
        seen = self.browser.look(page, SURVEY)
        self.assertLess(page.stat().st_size, 2e6)
        self.assertEqual((seen["loaded"], seen["overflows"]), (0, False))
        self.assertFalse({"script", "img", "link", "iframe", "a"} & set(seen["tags"]))
        self.assertIn(answer, seen["answer"][0])
        self.assertLess(seen["answer"][1], min([400] + [chart["top"] for chart in seen["charts"]]))
        self.assertNotRegex(seen["text"], r"\b(nan|inf)\b")
        for text in shown:
            self.assertIn(text, seen["text"])
        for chart in seen["charts"]:
            self.assertGreater(chart["height"], 60)
            self.assertGreaterEqual(chart["ticks"], 2, chart)
            self.assertEqual(chart["clipped"], [])
            self.assertTrue(chart["titles"])
            for title in chart["titles"]:
                self.assertRegex(title, r"\(.+\)|per |/|Batch", "an axis names its unit")
        return seen

    def make_run(self, times_s, phase_at, step_ends_s, labels=()):
        """A folder of two GPUs. Only the first marks phases, and both idle in a checkpoint."""
        start_s = 1_800_000_000
        (self.folder / "run").mkdir()
        about = {"version": 1, "basis": "simulated", "host": HOSTILE}
        about["command"] = ["python", "sft.py", "--hub_token", "hunter2"]
        (self.folder / "run/run.json").write_text(json.dumps(about))
        rows = [
            (start_s + at, gpu, 100 if "sav" in phase_at(at) else 500, "", phase)
            for at in times_s
            for gpu, phase in (("a", phase_at(at)), ("b", ""))
        ]
        self.table("run/power.csv", [("timestamp", "gpu", "power_w", "energy_j", "phase"), *rows])
        events = [{"type": "step", "timestamp": start_s + at, "time_s": 1} for at in step_ends_s]
        label = {"type": "label", "timestamp": start_s + step_ends_s[0], "process": 1}
        events += [{**label, "key": key, "value": value} for key, value in labels]
        (self.folder / "run/events.jsonl").write_text("".join(json.dumps(e) + "\n" for e in events))

    def analyze_run(self, *options):
        return self.call(WATTSHED, "analyze", "run", "--html=page.html", *options).stdout

    def test_a_jobs_answer_is_in_front_and_the_rest_only_if_asked(self):
        labels = {"tokens": "local", "loss": "1.5339792966842651", "name": HOSTILE, "w" * 63: "1"}
        self.make_run(range(101), lambda at: "", range(2, 100), labels.items())
        printed = self.analyze_run()
        seen = self.check("2 GPUs used 27.78 Wh", "Steepest ramp", "95% under", "Each GPU")
        for text in "python sft.py", f"machine {HOSTILE}", "2027-01-15 08:00", "simulated", "1.534":
            self.assertIn(text, seen["front"])
        for text in "Steepest ramp", "95% under", "Window", "Mean for a GPU":
            self.assertNotIn(text, seen["front"] + printed)
        for text in "local", "1.5339", "hunter2":
            self.assertNotIn(text, seen["text"] + printed)

        self.assertIn(
            "95% under", self.browser.look(self.folder / "page.html", TEXT, media="print")
        )
        self.assertFalse(self.browser.look(self.folder / "page.html", SURVEY, 360)["overflows"])
        for option in "--windows=10", "--budget=900":
            for text in self.analyze_run(option), self.check("2 GPUs used")["front"]:
                self.assertRegex(text, "(?s)Window.*Steepest ramp")

    def test_marks_line_up_with_the_power(self):
        def phase_at(at):
            return "epoch/Eval" if 150 <= at < 180 else "eval/save" if 300 <= at < 320 else ""

        # The chart starts at 100 s, since one reading before a gap covers no time.
        self.make_run([0, *range(100, 501)], phase_at, [120, 200, 280, 400, 480])
        self.analyze_run()
        self.check("2 GPUs used", "1 evaluation took 30 s", "1 checkpoint took 20 s")
        seen = self.browser.look(self.folder / "page.html", MARKS)
        evaluation, checkpoint = seen["spans"]
        self.assertEqual(checkpoint["tip"], "1 checkpoint took 20 s, starting at 3.33 min")
        self.assertEqual([number for number, _ in seen["steps"]], list("12345"))
        drawn = [evaluation["from"], evaluation["to"], checkpoint["from"], checkpoint["to"]]
        drawn += [seen["lowest"][0], seen["lowest"][-1], *(at for _, at in seen["steps"])]
        for at, true in zip(
            drawn, (50, 80, 200, 220, 200, 220, 20, 100, 180, 300, 380), strict=True
        ):
            self.assertAlmostEqual(at, true, delta=0.75)

    def test_a_run_of_days_shows_its_one_checkpoint_among_many_evaluations(self):
        def phase_at(at):
            return "save" if at == 50 * 3600 + 30 else "" if at % 120 else "evaluation"

        self.make_run(range(0, 72 * 3600, 30), phase_at, range(60, 72 * 3600, 60))
        self.analyze_run()
        self.check(
            "2 GPUs used", "2,160 evaluations took 18 h", "paler span", "1 checkpoint took 30 s"
        )
        self.assertLess((self.folder / "page.html").stat().st_size, 150e3)
        checkpoint = self.browser.look(self.folder / "page.html", MARKS)["spans"][-1]
        self.assertAlmostEqual((checkpoint["from"] + checkpoint["to"]) / 2, 50, delta=0.05)
        self.assertGreater(checkpoint["to"] - checkpoint["from"], 1.9 * 72 / 872)

    def test_a_long_log_keeps_its_one_peak_and_shows_names_as_text(self):
        rows = [
            (i / 10, gpu, round(300 + 50 * math.sin(i / 3) + 400 * (i == 77777), 2), phase)
            for i in range(150_000)
            for gpu, phase in ((HOSTILE, "rollout"), ("b", HOSTILE))
        ]
        log = self.table("log.csv", [("time", "gpu", "power", "phase"), *rows])
        done = self.call(WATTSHED, "analyze", log, "--budget=650", "--json", "--html=page.html")
        self.check("2 GPUs used", HOSTILE, "Energy by phase", "0.531 Hz")
        peak_w = json.loads(done.stdout)["peak_w"]
        self.assertGreater(peak_w, 1300)
        self.assertAlmostEqual(self.browser.look(self.folder / "page.html", PEAK), peak_w, delta=5)

    def test_a_fleets_log_still_makes_a_small_page(self):
        rows = [
            (i, f"{gpu} {'W' * 300}", 100 + gpu % 300 + i, f"{gpu % 900} {'M' * 300}")
            for i in range(3)
            for gpu in range(5000)
        ]
        log = self.table("log.csv", [("time", "gpu", "power", "phase"), *rows])
        self.call(WATTSHED, "analyze", log, "--html=page.html")
        self.check("5000 GPUs used")

    def test_a_measured_job_and_a_checkup(self):
        simulate = [WATTSHED, "simulate", "--", WATTSHED]
        self.call(
            *simulate,
            "measure",
            "--html=page.html",
            "--label",
            f"name={HOSTILE}",
            "--",
            EXAMPLE,
            "8",
        )
        self.check("4 GPUs used", "simulated")
        self.call(*simulate, "doctor", "--html=page.html")
        self.check("can measure 4 simulated GPUs", "wattshedd serves you")

    def test_each_ranks_steps_before_and_after(self):
        self.call(WATTSHED, "simulate", "--", WATTSHED, "run", "-o", "run", "--", EXAMPLE, "8")
        results = self.folder / "run/results.jsonl"
        result = json.loads(results.read_text().splitlines()[-1])
        ranks = [
            {"time_s": 1, "predicted_baseline_s": 1, "core_mhz": 1410},
            {"time_s": 1, "predicted_baseline_s": 0.75, "core_mhz": 1050},
        ]
        step = {"step": 7, "time_s": 1.1, "predicted_baseline_s": 1.1, "ranks": ranks}
        result["balancing"] = {"steps": 1, "examples": [step]}
        results.write_text(json.dumps(result) + "\n")
        self.analyze_run()

        before, after = self.browser.look(self.folder / "page.html", RANKS)
        self.assertAlmostEqual(before[1]["width"] / before[0]["width"], 0.75, delta=0.01)
        self.assertEqual(before[1]["colour"], before[0]["colour"])
        self.assertEqual([bar["width"] for bar in after], [before[0]["width"]] * 2)
        self.assertNotEqual(after[1]["colour"], after[0]["colour"])

    def test_a_sweep_an_evaluation_and_a_job_under_a_budget(self):
        self.call(WATTSHED, "control", "sweep", "--job=sharded", "--html=page.html")
        self.check("Levers with authority over peak power: concurrency", "simulated")
        short = ("--job=sharded", "--lever=concurrency", "--seeds=2", "--duration=20min")
        self.call(WATTSHED, "control", "evaluate", *short, "--html=page.html")
        self.check("concurrency has authority", "Default with clocks", "Over 5 min")
        run = (WATTSHED, "run", "--budget=900", "--html=page.html", "--")
        self.call(WATTSHED, "simulate", "--", *run, "env", f"NAME={HOSTILE}", EXAMPLE, "8")
        self.check("The budget was 900 W", "Where the energy went", HOSTILE)

    def test_a_live_site(self):
        url = Broker(self).url
        self.table(
            "nodes.csv", [("node", "safe_share", "other_load", "rack"), ("n0", 1600, 0, HOSTILE)]
        )
        self.table("racks.csv", [("name", "power"), (HOSTILE, 3000)])
        self.table("events.csv", [("start", "end", "limit"), ("+1s", "+1h", 1500)])
        self.start(BUILD / "tests/bench-nodes", url, 2, 60)
        files = ("nodes.csv", "--limits=racks.csv", "--events=events.csv", "--html=page.html")
        self.call(WATTSHED, "fleet", "serve", *files, "--budget=2kW", "--nats", url, "--duration=4")
        self.check("a target of 1.5 kW", HOSTILE, "Limited to 1.5 kW", "n1 has no share")
        self.assertEqual(len(self.browser.look(self.folder / "page.html", CLOCK)["spans"]), 1)

    def test_a_report_to_a_utility(self):
        start_s, broker = 1782914400, Broker(self)  # 16:00 in Berlin
        history = MadeUpHistory(self, broker)
        history.limits(start_s - 9000, [start_s, start_s + 3600, 600])
        history.readings(start_s - 3600, 3600, 900, meter_w=920)
        history.readings(start_s, 1800, 550, target_w=600, committed_w=600, meter_w=610)
        history.readings(start_s + 2700, 1800, 550, target_w=600, committed_w=600)
        history.jobs(start_s, 900, [HOSTILE, HOSTILE, 8, True, 90000, 0])
        options = ("--event=last", "--window=15min", "--zone=Europe/Berlin", "--html=page.html")
        self.call(WATTSHED, "fleet", "report", "--nats", broker.url, *options)
        seen = self.check("Missed: the limit of 600 W", HOSTILE, "The site's meter", "262.5 Wh")
        self.assertIn("Time (UTC+02:00), 2026-07-01", seen["charts"][0]["titles"])

        seen = self.browser.look(self.folder / "page.html", CLOCK)
        edges = [edge for span in seen["spans"] for edge in span]
        for edge, label in zip(edges, ("16:00", "17:00", "16:30", "16:45"), strict=True):
            self.assertAlmostEqual(edge, seen["ticks"][label], delta=1)

    def test_a_plan_for_kernels(self):
        rows = [(name, 1400, 5000, 0.02, 5) for name in (HOSTILE, "gemm")]
        rows += [(HOSTILE, 1050, 5000, 0.02, 3), ("gemm", 1050, 5000, 0.027, 4.8)]
        table = self.table(
            "table.csv", [("kernel", "core_mhz", "memory_mhz", "time", "energy"), *rows]
        )
        (self.folder / "step.txt").write_text(f"{HOSTILE}\ngemm\n" * 20)
        options = ("--sequence=step.txt", "--switch-time=0.1ms", "--html=page.html")
        self.call(WATTSHED, "plan", "kernels", table, *options)
        self.check("predicted to save", HOSTILE, "What faster changes would give", "Free switching")

    def test_a_site_and_its_budget(self):
        name = HOSTILE.replace("/", "")
        self.table(name, [("time", "power"), *((i, 600 - 400 * (i % 7 == 0)) for i in range(900))])
        jobs = self.table("jobs.csv", [("trace", "copies", "gpu_rating_w"), (name, 30, 700)])
        size = (WATTSHED, "fleet", "size", jobs, "--horizon=10min", "--html=page.html")
        self.call(*size, "--risk=1%", "--budget=30kW")
        parts = "when aligned", name[:40], "composed from traces", "pilot", "Capital avoided"
        self.check("50 GPUs of this mix fit", *parts)

        rows = [(f"{HOSTILE}{i}", 8, w, w % 1100, HOSTILE) for i in range(900) for w in (800, 3200)]
        curves = self.table("curves.csv", [("job", "gpus", "power", "throughput", "rack"), *rows])
        limits = self.table("limits.csv", [("name", "power"), (HOSTILE, "1MW")])
        allocate = (WATTSHED, "fleet", "allocate", curves, "--limits", limits, "--budget=2MW")
        self.call(*allocate, "--html=page.html")
        self.check("900 jobs are predicted to keep", HOSTILE, "Racks and rows", "And 700 more")

    def test_a_trace(self):
        events = [
            {"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7, "ts": 30 * i, "dur": 20}
            for i, name in enumerate(
                [HOSTILE] * 500
                + ["ncclKernel_AllReduce"] * 99
                + [f"gemm {i}" * 40 for i in range(9000)]
            )
        ]
        (self.folder / "trace.json").write_text(json.dumps({"traceEvents": events}))
        self.call(WATTSHED, "analyze", "trace.json", "--html=page.html")
        self.check("%", "onerror=alert")

    def test_a_comparison(self):
        with (ROOT / "examples/runs.csv").open() as file:
            rows = [row for row in csv.reader(file) if row and not row[0].startswith("#")]
        rows[1][rows[0].index("name")] = HOSTILE
        self.call(
            WATTSHED, "compare", self.table("runs.csv", rows), "--price=0.1", "--html=page.html"
        )
        self.check("tokens", HOSTILE[:40])
