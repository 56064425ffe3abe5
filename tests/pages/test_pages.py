"""Each page in a real browser."""

import csv
import json
import math

from cli.harness import BUILD, EXAMPLE, ROOT, WATTSHED, Case
from cli.site import Broker

from .browser import Browser

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>&amp;'\""

SURVEY = """
const all = selector => [...document.querySelectorAll(selector)];
const box = element => element.getBoundingClientRect();
return {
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

RANKS = """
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
        self.call(WATTSHED, "analyze", "run", "--html=page.html")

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
        self.check("Where the energy went", "The budget was 900 W", HOSTILE)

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
        self.check("when aligned", name[:40], "composed from traces", "pilot", "Capital avoided")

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
