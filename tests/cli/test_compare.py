"""compare, as a user meets it."""

import csv
import itertools
import json
import re
from html.parser import HTMLParser

from .harness import ROOT, WATTSHED, Case

EXAMPLE = ROOT / "examples/runs.csv"
QWEN = ROOT.parent / "shared/data/efficiency/qwen3.csv"
HEADER = "name,architecture,precision,gpu,gpus,batch,tokens_per_s,power_w"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


class Comparing(Case):
    def compare(self, *arguments, status=0):
        return self.call(WATTSHED, "compare", *arguments, status=status)

    def json(self, *arguments):
        return json.loads(self.compare(*arguments, "--json").stdout)

    def table(self, *rows, header=HEADER):
        (self.folder / "runs.csv").write_text("\n".join([header, *rows]) + "\n")
        return "runs.csv"

    def run_folder(self, name, top=None, **job):
        """Its steady part makes 1,000 tokens/s at 500 W, and the whole 500 tokens/s at 400 W."""
        summary = {"version": 1, "basis": "measured", "gpus": 2, "energy_j": 8000, "duration_s": 20}
        summary["job"] = {
            "gpu_model": "NVIDIA H100",
            "tokens": 10000,
            "steady": {"tokens": 9000, "time_s": 9, "energy_j": 4500},
            "loss": None,
            "score": None,
            "labels": {"name": "Llama-8B", "precision": "bf16", "batch": "16"},
        } | job
        (self.folder / name).mkdir()
        (self.folder / name / "summary.json").write_text(json.dumps(summary | (top or {})))
        return name

    def test_runs_that_look_alike_are_named(self):
        printed = self.compare(self.run_folder("free"), self.run_folder("held")).stdout
        self.assertRegex(printed, r"Run\n.* free\n.* held\n")
        self.assertNotIn(" Run\n", self.compare("free").stdout)

    def test_a_folder_gives_its_steady_figures_with_cost_and_carbon(self):
        reply = self.json(self.run_folder("a"), "--price", "0.18", "--carbon", "360")
        self.assertEqual((reply["version"], reply["basis"], reply["warnings"]), (1, "measured", []))
        expected = {
            "tokens_per_s": 1000,
            "power_w": 500,
            "tokens_per_j": 2,
            "cost_per_million_tokens": 0.025,
            "carbon_g_per_million_tokens": 50,
        }
        for key, value in expected.items():
            self.assertAlmostEqual(reply["runs"][0][key], value, msg=key)

    def test_a_folder_without_a_steady_part_is_taken_whole_and_says_so(self):
        reply = self.json(self.run_folder("a", steady=None))
        self.assertEqual(reply["runs"][0]["tokens_per_j"], 1.25)
        self.assertIsNone(reply["runs"][0]["cost_per_million_tokens"])
        self.assertIn("start-up", reply["warnings"][0])

    def test_a_folder_pairs_with_a_row(self):
        reply = self.json(
            self.run_folder("a"), self.table("llama 8b fp8,,float8,H100,2,16,1500,600")
        )
        pair = {"from": 0, "to": 1, "energy_change": -0.2, "throughput_change": 0.5}
        self.assertEqual(reply["pairs"], [{"differs_in": "precision", **pair}])
        self.assertEqual(reply["recommended"], 1)

    def test_simulated_runs_never_pass_as_measured(self):
        simulated = self.run_folder("a", {"basis": "simulated"})
        self.assertIn("(simulated)", self.compare(simulated).stdout.splitlines()[0])
        reply = self.json(simulated, self.table("Llama 8B,,fp8,H100,2,16,10,600"))
        self.assertEqual((reply["basis"], reply["recommended"]), ("simulated", 1))
        self.assertEqual([run["basis"] for run in reply["runs"]], ["simulated", "measured"])
        self.assertEqual([run["pareto"] for run in reply["runs"]], [False, True])
        self.assertEqual(reply["pairs"], [])

    def test_each_limit_moves_the_recommendation(self):
        def choice(*limits):
            reply = self.json(EXAMPLE, *limits)
            run = reply["runs"][reply["recommended"]]
            return run["architecture"], run["precision"], run["gpus"]

        self.assertEqual(choice(), ("MoE", "BF16", 2))
        self.assertEqual(choice("--min-throughput", 45200), ("dense", "FP4", 2))
        self.assertEqual(choice("--max-quality-loss", "1%"), ("dense", "FP8", 2))
        self.assertEqual(
            choice("--min-throughput=45200", "--max-quality-loss=2%"), ("MoE", "BF16", 4)
        )

    def test_it_says_when_no_run_meets_the_limits(self):
        limits = (EXAMPLE, "--min-throughput", 40000, "--max-quality-loss", "1%")
        self.assertIsNone(self.json(*limits)["recommended"])
        answer = self.compare(*limits, "--html", "page.html").stdout.splitlines()[0]
        self.assertRegex(answer, "^No run reaches 40000 tokens/s and is within 1%.* 37600 tokens/s")
        self.assertIn(answer, Page(self.folder / "page.html").text)

    def test_a_quality_limit_that_cannot_be_checked_is_not_claimed(self):
        done = self.compare(self.run_folder("a"), "--max-quality-loss", "1%")
        self.assertIn("not applied", done.stderr)
        self.assertNotIn("within", done.stdout)

    def test_bad_folders_are_refused_with_the_cause(self):
        (self.folder / "empty").mkdir()
        (self.folder / self.run_folder("cut") / "summary.json").write_text('{"version": 1,')
        causes = {
            "empty": "no summary.json",
            "cut": "summary.json:1",
            self.run_folder("a", tokens=None, steady=None): "no tokens were counted (",
            self.run_folder("b", {"version": 2}): "later Wattshed",
            self.run_folder("c", {"basis": None}): "neither measured nor simulated",
            self.run_folder("d", labels={"batch": "big"}): 'batch "big" is not a number',
            self.run_folder("e", {"energy_j": None}, steady=None): "energy",
        }
        for folder, cause in causes.items():
            stderr = self.compare(folder, status=2).stderr
            self.assertIn(f"wattshed: {folder}", stderr)
            self.assertIn(cause, stderr)

    def test_bad_rows_are_refused_by_line(self):
        causes = {
            "b,0,300,measured": "above zero",
            "b,1e-300,300,measured": "cannot be right",
            "b,10,300,": "basis is missing",
            "Total,10,300,": "not a run",
        }
        for row, cause in causes.items():
            table = self.table("a,10,300,simulated", row, header="name,tokens_per_s,power_w,basis")
            self.assertRegex(self.compare(table, status=2).stderr, f"runs.csv:3: .*{cause}")

    def test_the_page_never_replaces_an_input(self):
        for run, output in (
            (self.table("a,,,,,,1,1"), "runs.csv"),
            (self.run_folder("a"), "a/summary.json"),
        ):
            self.assertIn("is an input", self.compare(run, "--html", output, status=2).stderr)

    def test_names_stay_text(self):
        name = "<script>'&\x1b[2J"
        rows = [f"{name},{name},{kind},{name},1,8,10,300" for kind in ("bf16", name)]
        done = self.compare(self.table(*rows), "--html", "page.html")
        page = Page(self.folder / "page.html")
        for text in (done.stdout, page.text):
            self.assertIn("<script>'&?[2J against BF16", text)
            self.assertNotIn("\x1b", text)
        self.assertNotIn("script", page.tags)
        self.assertFalse(page.attributes & {"src", "href"})

    def test_a_large_table_of_long_names_makes_a_small_page(self):
        junk = "&" * 100
        rows = [
            f"{junk}{model} 8B,{kind},{junk}{precision},{junk},1,{batch},{speed},{speed**2}"
            for speed, (model, kind, precision, batch) in enumerate(
                itertools.product(range(50), ("dense", "moe"), "ab", range(1, 101)), 1
            )
        ]
        self.compare(self.table(*rows), "--html", "page.html")
        self.assertLess((self.folder / "page.html").stat().st_size, 2_000_000)
        self.assertIn("20000 runs", Page(self.folder / "page.html").text)

    def qwen(self):
        if not QWEN.exists():
            self.skipTest(f"the measured data is absent: {QWEN}")
        with QWEN.open() as file:
            return list(csv.DictReader(file))

    def test_the_qwen_table_has_the_pairs_that_a_plain_search_finds(self):
        rows = self.qwen()
        joules = [float(row["power_w"]) / float(row["tokens_per_s"]) for row in rows]
        expected = {}
        for (i, a), (j, b) in itertools.permutations(enumerate(rows), 2):
            if all(a[key] == b[key] for key in ("gpu", "gpus", "batch")):
                if b["name"] == a["name"] + " FP8":
                    expected["precision", i, j] = joules[j] / joules[i] - 1
                if "32B" in a["name"] and "30B" in b["name"]:
                    expected["architecture", i, j] = joules[j] / joules[i] - 1
        for (i, a), (j, b) in itertools.pairwise(enumerate(rows)):
            if all(a[key] == b[key] for key in ("name", "gpu", "gpus")):
                expected["batch", i, j] = joules[j] / joules[i] - 1

        reply = self.json(QWEN)
        found = {(p["differs_in"], p["from"], p["to"]): p["energy_change"] for p in reply["pairs"]}
        self.assertEqual(found.keys(), expected.keys())
        for pair, change in expected.items():
            self.assertAlmostEqual(found[pair], change, msg=pair)
        self.assertEqual(reply["recommended"], joules.index(min(joules)))

    def test_the_qwen_table_shows_where_fp8_costs_more(self):
        self.qwen()
        text = self.compare(QWEN, "--html", "page.html").stdout
        findings = dict(re.findall(r"FP8 against BF16, .*, (.*):\n +(.*)", text))
        self.assertEqual(
            findings,
            {
                "4 \u00d7 B200": "more energy at batch 8 to 32 (+9.3% to +53.6%); "
                "less energy at batch 64 to 256 (-15.6% to -7.6%)",
                "8 \u00d7 H100": "more energy at batch 8 to 32 (+6.5% to +61.0%)",
            },
        )
        page = Page(self.folder / "page.html").text
        for part in (*findings.values(), "Throughput (tokens/s)", "Energy (J/token)"):
            self.assertIn(part, page)
