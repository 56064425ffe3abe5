"""analyze on power logs, as a user meets it."""

import gzip
import json
import random

from .harness import ROOT, WATTSHED, Case

LOGS = ROOT / "tests/fixtures/log"
HEADER = "timestamp, index, power.draw [W]\n"


def rows(seconds, watts=100, gpus=1):
    return "".join(
        f"2026/01/01 00:{second // 60:02}:{second % 60:02}.000, {gpu}, {watts + second % 2}.00 W\n"
        for second in seconds
        for gpu in range(gpus)
    )


class LogCase(Case):
    def json(self, *arguments):
        reply = json.loads(self.call(WATTSHED, "analyze", *arguments, "--json").stdout)
        self.warnings = "\n".join(reply["warnings"])
        return reply

    def log(self, text, name="log.csv"):
        (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return name

    def refusal(self, *arguments):
        return self.call(WATTSHED, "analyze", *arguments, status=2).stderr


class Analyzing(LogCase):
    def test_a_log_whose_gpus_all_stop_reporting_is_partial(self):
        lost = rows(range(10, 60), gpus=2).replace("100.00 W", "[GPU is lost]")
        text = HEADER + rows(range(10), gpus=2) + lost.replace("101.00 W", "[N/A]")
        self.assertTrue(self.json(self.log(text))["partial"])
        self.assertIn("no GPU has a reading in the last 50 s", self.warnings)
        self.assertFalse(self.json(self.log(text + rows([60], gpus=2)))["partial"])

    def test_phases_limits_cost_and_carbon(self):
        reply = self.json(LOGS / "long.csv", "--price=360/MWh", "--carbon=400")
        phases = {phase["name"]: phase["energy_j"] for phase in reply["phases"]}
        self.assertEqual(phases, {"rollout": 800.25, "update": 549.75})
        self.assertEqual(reply["start_s"], 1767225600)
        self.assertAlmostEqual(reply["cost"], 1350e-7)
        self.assertAlmostEqual(reply["carbon_g"], 0.15)
        limited = [gpu["power_limited_share"] for gpu in self.json(LOGS / "smi.csv")["by_gpu"]]
        self.assertEqual([round(share, 3) for share in limited], [0, 0.333])

    def test_the_text_gives_the_answer_first(self):
        text = self.call(
            WATTSHED, "analyze", LOGS / "wide.txt", "--budget=500", "--windows=1,3"
        ).stdout
        self.assertRegex(
            text, r"^2 GPUs used 1.35 kJ in 3 s.* exceeded in .* kept in every 3 s window"
        )

    def test_packing_and_line_ends_change_nothing_across_chunks(self):
        text = HEADER + rows(range(3000), gpus=8)
        energy_j = self.json(self.log(text))["energy_j"]
        self.assertAlmostEqual(energy_j, 8 * (100 * 2999 + 1499))
        windows = text.replace("\n", "\r\n")
        for form in (
            windows.encode("utf-16"),
            windows.encode("utf-8-sig"),
            gzip.compress(text.encode()),
        ):
            self.assertEqual(self.json(self.log(form))["energy_j"], energy_j)
            self.assertNotIn("log.csv", self.warnings)

    def test_skimmed_rows_read_as_quoted_ones_do(self):
        """Only rows without quotes, and not those of a file's last 256 KiB, are skimmed."""
        chance = random.Random(1)
        odd = ["[N/A]", "1.2e2", "250", "0.25 kW", "x", "7. W", "140737488355328", " 90 W "]
        for index in (["index"], []):
            table = [["timestamp", *index, "name", "power.draw [W]", "pstate"]]
            for row in range(20_000):
                tick, gpu = divmod(row, 4)
                watts = chance.choice(odd) if row % 97 == 96 else f"{chance.uniform(50, 700):.2f} W"
                stamp = f"2026/01/01 00:{tick // 600:02}:{tick // 10 % 60:02}.{tick % 10}0{gpu}"
                table.append([stamp, *[str(gpu * 5)] * len(index), "H100", watts, "P0"])
            plain, quoted = (
                self.json(self.log("".join(", ".join(map(form.format, r)) + "\n" for r in table)))
                for form in ("{}", '"{}"')
            )
            self.assertEqual(plain, quoted)
            self.assertEqual(plain["gpus"], 4)

    def test_a_log_that_is_cut_short_is_read_with_a_warning(self):
        text = HEADER + rows(range(11))
        for cut in (3, 7, 11, 20):
            self.assertEqual(self.json(self.log(text[:-cut]))["energy_j"], 904)
            self.assertIn("truncated", self.warnings)
        self.assertEqual(self.json(self.log(text[:-1]))["energy_j"], 1005)
        self.assertNotIn("truncated", self.warnings)
        self.assertGreater(
            self.json(self.log(gzip.compress((HEADER + rows(range(3000))).encode())[:-99]))[
                "energy_j"
            ],
            2e5,
        )
        self.assertIn("cut short", self.warnings)

    def test_a_garbled_line_is_named_and_many_are_refused(self):
        text = HEADER + rows(range(11)).replace("101.00", "1O1.00", 1)
        self.assertEqual(self.json(self.log(text))["energy_j"], 1004)
        self.assertRegex(self.warnings, r'1 unreadable line .* line 3: power: "1O1.00 W" is not a')
        text = HEADER + rows(range(200)).replace(" W", " V")
        self.assertIn("log.csv:2: power", self.refusal(self.log(text)))

    def test_logs_at_one_time_are_machines_and_logs_in_turn_are_one(self):
        first = self.log(HEADER + rows(range(11), gpus=2), "a.csv")
        beside = self.json(first, self.log(HEADER + rows(range(11), 300, 2), "b.csv"))
        self.assertEqual((beside["gpus"], beside["peak_w"]), (4, 804))
        after = self.json(first, self.log(HEADER + rows(range(11, 21), 300, 2), "b.csv"))
        self.assertEqual((after["gpus"], after["peak_w"], after["duration_s"]), (2, 602, 20))
        later = [self.log(HEADER + rows(range(11, 21), gpus=2), name) for name in ("c", "d")]
        twin = self.log(HEADER + rows(range(11), gpus=2), "b.csv")
        self.assertEqual(self.json(first, later[0], twin, later[1])["gpus"], 4)
        self.assertIn("given twice", self.refusal(first, "./a.csv"))

    def test_a_folder_of_run_gives_energy_by_kind_of_step(self):
        (self.folder / "run").mkdir()
        self.assertIn("no run.json", self.refusal("run"))
        self.log('{"version": 1, "basis": "Simulated"}', "run/run.json")
        self.assertIn("neither measured nor simulated", self.refusal("run"))
        self.log('{"version": 1,', "run/run.json")
        self.assertIn("run/run.json:", self.refusal("run"))
        self.log('\ufeff{"version": 1, "basis": "simulated"}', "run/run.json")
        steps = "0,0,baseline,2,1.9,800,,0\n1,0,plan,2.5,2,700,,0\n2,0,plan,2.5,2,710,,0\n"
        self.log(
            "step,rank,kind,time_s,span_s,energy_j,core_mhz,clock_reasons\n" + steps,
            "run/steps.csv",
        )
        reply = self.json("run")
        self.assertEqual(
            (reply["basis"], reply["energy_j"], reply["duration_s"]), ("simulated", 2210, 7)
        )
        self.assertEqual([phase["energy_j"] for phase in reply["phases"]], [1410, 800])

    def test_what_passes_a_limit_is_refused(self):
        start = HEADER + rows(range(3))
        cases = [
            (start + "9" * 300_000, "longer than 256 KiB"),
            (
                "t," + ",".join(f"gpu{i} [W]" for i in range(600)) + "\n" + "1," * 600 + "1\n",
                "512 columns",
            ),
            ("t,gpu_id,power\n" + "".join(f"0,{i},1\n" for i in range(17_000)), "16384 GPUs"),
            ("t,phase,power\n" + "".join(f"{i},p{i},1\n" for i in range(1100)), "1000 phases"),
            ('{"data":' + "[" * 5000, "depth"),
            (
                gzip.compress(start.encode()) + gzip.compress((HEADER * 300_000).encode()) * 900,
                "unpacks to",
            ),
            (start + HEADER.replace("index", "uuid"), "columns change"),
            ("", "is empty"),
            ('{"status": "error", "errorType": "bad_data", "error": "bad step"}', "bad step"),
        ]
        for text, message in cases:
            with self.subTest(message):
                self.assertIn(message, self.refusal(self.log(text)))
        self.assertIn("is an input", self.refusal(self.log(start), "--html=log.csv"))
        self.assertIn('--windows "x"', self.refusal("log.csv", "--windows=1,x"))
