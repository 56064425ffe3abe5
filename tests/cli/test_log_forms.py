"""Each form of power log is read rightly, or refused with the cause and what would read it."""

import json
import re
import shutil

from .harness import ROOT
from .test_analyze import HEADER, LogCase, rows

FIXTURES = ROOT / "tests/fixtures"
START_S = 1767225600


def lines(form, count=6, gpus=1, header=""):
    """GPU n draws 100 (n + 1) W and a little more, so 5 s of it are 504 J, 1004 J and so on."""
    return header + "".join(
        form.format(t=t, gpu=gpu, w=100 * (gpu + 1) + t % 3, epoch=START_S + t, ms=1000 * t) + "\n"
        for t in range(count)
        for gpu in range(gpus)
    )


def fixture(name):
    return (FIXTURES / name).read_text()


class Forms(LogCase):
    def test_every_form_of_one_log_is_known_by_its_content(self):
        """Each fixture has two GPUs read four times, a second apart."""
        for path in FIXTURES.glob("log*/*"):
            with self.subTest(path.name):
                shutil.copy(path, self.folder / "log")
                reply = self.json("log", "--windows=2s", "--budget=450")
                self.assertEqual((reply["gpus"], reply["basis"]), (2, "measured"))
                self.assertAlmostEqual(reply["energy_j"], 1350, delta=0.01)
                self.assertAlmostEqual(reply["max_reading_w"], 349.75, delta=0.25)
                self.assertAlmostEqual(reply["windows"][0]["peak_w"], 474.75, delta=0.5)
                self.assertAlmostEqual(reply["windows"][0]["over_budget"], 1 / 3, delta=0.01)
                self.assertAlmostEqual(reply["imbalance"], 2 / 3, delta=0.002)
                self.assertNotIn("unreadable", self.warnings)

    def test_values_that_can_mean_only_one_thing_are_read(self):
        snapshot = "Thu" + fixture("log_smi_table/driver-390.txt").split("Thu")[1]
        for text, gpus, energy_j in [
            (lines("{epoch},{gpu},{w}", gpus=2, header="time,gpuid,powerdraw\n"), 2, 1508),
            (lines("{epoch}000000000,{w}", header="when,power\n"), 1, 504),
            (lines("{t}000000,{w}", header="time (\u00b5s),power\n"), 1, 504),
            (lines("{t},{w}000000", header="t,power_uW\n"), 1, 504),
            (lines("{t},{w}000", header="t,power\n"), 1, 504),
            (lines("{t},{w},{w}000", header="t,power_w,power_mw\n"), 1, 504),
            (lines("{ms} ms {w} W", header="# Power log\n# 2 lines of notes\n"), 1, 504),
            (lines("{epoch},{gpu}, {w}.00 W", gpus=2), 2, 1508),
            (lines("{t},start,{w}\n{t}.5,end,{w}", header="t,event,power\n"), 1, 555),
            (lines("{t},9{t},{w}", header="t,gpu,power\n"), 1, 504),
            (lines("{t},rack {gpu},{w}0", 2, 300, "t,gpu,power_mw\n"), 300, 45150),
            (lines("[2026-01-01 00:00:{t}0] [INFO] [cuda:{gpu}] {w} W", gpus=2), 2, 15080),
            (lines("2026-01-01 00:00:0{t} CPU: 6{t} W GPU: {w} W"), 1, 504),
            (lines("{t}.00{gpu},n1,A100,{w}", gpus=2, header="t,host,gpu,power\n"), 2, 1508),
            (lines("{t},{w} W,{w} W,7{t} W", header="t,ws-a,Max-Q,gpu-node 2\n"), 3, 1368),
            (lines("{t},{w},9{t},7{t}", header="t,power_w,gpu_power_ema,power_avg_10\n"), 1, 504),
            (lines("{t},8{t},{w},7{t}", header="t,avg_gpu_power,gpu0_w,gpu1_w\n"), 2, 864),
            (lines("{t},gpu0,{w}\n{t},cpu,60\n{t},sum,9", header="t,device,power\n"), 1, 504),
            (lines("Time: 2026-01-01 00:00:{t}0\n0, {w} W"), 1, 5040),
            (
                lines('{{"t": {t}, "gpu_power": 900, "gpus": [{{"w": {w}}}, {{"w": 7{t}}}]}}'),
                2,
                864,
            ),
            (
                lines(
                    "{epoch},{t},{w},0,0", header="t,duration,power,gpu_energy,energy_consumed\n"
                ),
                1,
                504,
            ),
            (snapshot + lines("{epoch}, {w}.25 W", 31) + snapshot, 1, 3037.5),
            (
                "t,power\n" + "".join(f"{t + t // 7 * 0.004:.3f},100\n" for t in range(14)),
                1,
                1300.4,
            ),
            (
                lines("{t},{w} W,", 300, header="t,GPU 0,GPU 1\n") + "300,7 W,9 W\n301,7 W,9 W\n",
                2,
                30316,
            ),
            (
                "".join(
                    re.findall(
                        r"(?:Thu|.*SMI|.*W /.*MiB /).*\n", fixture("log_smi_table/driver-390.txt")
                    )
                ),
                2,
                1350,
            ),
            (
                snapshot + HEADER + rows(range(5)),
                1,
                402,
            ),
        ]:
            with self.subTest(text[:80]):
                reply = self.json(self.log(text))
                self.assertEqual(reply["gpus"], gpus)
                self.assertAlmostEqual(reply["energy_j"], energy_j, delta=0.01)

    def test_what_is_left_open_is_refused_with_the_options_that_read_it(self):
        blocks = "".join(f"{t},{name},{100 + t % 3}\n" for name in "ab" for t in range(6))
        hosts = "".join(f"{START_S + t},{name},0,100\n" for name in "ab" for t in range(6))
        even = "".join(f"{row / 40},{100 + row % 2 * 110}\n" for row in range(12))
        ramp = "".join(f"{START_S + row // 2},{100 + row}\n" for row in range(12))
        for text, cause, gpus, energy_j in [
            (lines("{t},{w},{w}", header="t,GPU 0,GPU 1\n"), '2 "GPU 0", 3 "GPU 1"', 2, 1008),
            (lines("{t},{w},7{t}", header="t,power_a,power_b\n"), "each be the power", 2, 864),
            (lines("{t},{w},7{t}", header="t,Leistung,Fan\n"), "no column is known", 1, 504),
            (lines("{epoch}, {w} W 7{t} W"), "each be the power", 2, 864),
            (lines("{epoch}, {w} W, 7{t} W", header="t, power\n"), "each be the power", 2, 864),
            (lines("model{t},{w}", header="name,power\n"), "separate results", 1, 504),
            (lines("{t}.5,{w}.0,6.25"), "nothing says that it is the time", 1, 504),
            (lines("{ms} ms {w} W {t} s"), "each be the time", 1, 504),
            (lines("{t}0,{w}", header="time,power\n"), "could be s or ms", 1, 5040),
            (lines("{ms},{w}", header="time,power\n"), "the times have no unit", 1, 504),
            (lines("{ms},{w}", header="Zeit,power\n"), "it is the time", 1, 504),
            (lines("1 Mai 12:00:0{t},{w}", header="time,power\n"), "not like 2026", 1, 504),
            (lines("{t}.{gpu},{gpu},{w}", gpus=3, header="t,Karte,power\n"), None, 3, 3012),
            (lines("{t},x{gpu},{w}", gpus=2, header="n,x,power\n"), "rows apart", 2, 1508),
            ("t,unit,power\n" + blocks, "where the time starts again", 2, 1008),
            ("t,worker,gpu,power\n" + hosts, "where the time starts again", 2, 1000),
            (lines("{t},1{gpu:03},{w}0", 2, 300, "t,gpu,power_mw\n"), "of one time", 300, 45150),
            ("t,power\n" + even, "of how many GPUs", 2, 77.5),
            ("t,power\n" + ramp, "of how many GPUs", 2, 1045),
            (lines("{t},MIG-{gpu},{w}", gpus=2, header="t,uuid,power\n"), "MIG slices", 2, 1508),
            (
                lines("{t},{w} W,{w}.1 W", header="t,GPU 0,GPU 0\n"),
                "as for MIG slices",
                2,
                1008.5,
            ),
            (
                lines(
                    "{t},{w},7",
                    header="t,a - system/gpu.0.powerWatts,b - system/gpu.0.powerWatts\n",
                ),
                "several runs",
                1,
                504,
            ),
        ]:
            with self.subTest(text[:80]):
                options = []
                if cause:
                    refusal = self.refusal(self.log(text))
                    self.assertIn(cause, refusal)
                    options = re.search(r", add (--[^.]*)\. (The columns|With no header)", refusal)
                    options = options[1].split()
                reply = self.json(self.log(text), *options)
                self.assertEqual(reply["gpus"], gpus)
                self.assertAlmostEqual(reply["energy_j"], energy_j, delta=0.01)

    def test_what_no_option_can_read_is_refused_with_its_cause(self):
        table = fixture("log_smi_table/driver-390.txt")
        tasks = fixture("log_smi_table/driver-530-mig-srun.txt")
        twice = lines("{t}0 s,0,{w}\n{t}0 s,0,7", header="t,gpu_id,power\n")
        for text, cause in [
            (lines("{t},0,{w},64", header="t,gpu,power\n"), "decimal commas"),
            (lines("{epoch},{w}{t},6{t} W"), "decimal comma"),
            (lines("{epoch};{w}{t};6{t} W", header="t;power\n"), "decimal comma"),
            (lines("{epoch}, {w} W\n77 W"), "log.csv:2: "),
            (lines("{epoch},0,0.0", header="t,gpu,power\n"), "every reading is 0 W"),
            (lines("{t},0.{w}", header="t,power\n"), "too little for a GPU"),
            (
                lines("{t},{w}", header="t,power\n") + "6,40960.5\n",
                "log.csv:8: no GPU draws 40960.5 W",
            ),
            (lines('{{"t": {t}, "power_w": 2{t}00}}', 7), "log.csv:7: no GPU draws 2600 W"),
            (lines("1.78E+09,{w}", header="t,power\n"), "never moves"),
            (
                lines("{t}0.1,0,{w}\n{t}0.9,0,7", header="t,gpu_id,power\n"),
                "as if of several machines",
            ),
            (lines("{t},power_w,{w}\n{t},temp_c,60", header="t,metric,value\n"), "several metrics"),
            (
                lines("{t},{w},60", header="time,power,temp\n") + "when,temp,power\n",
                "columns change",
            ),
            (twice, "as if of several machines"),
            ("t,gpu,power\n" + "0,0,100\n0.4,0,101\n0.8,0,102\n" * 2, "above the peak"),
            ("time,power\n5.1,90\n2.2,95\n7.3,99\n3.4,91\n4.5,97\n", "goes back and forth"),
            (table[: table.index("Thu", 9)], "only one snapshot"),
            (
                table.replace("00:00:0", "0")
                .replace(" 2026\n", "\n")
                .replace(" 2026   ", ":00:00 2026"),
                "too few",
            ),
            (re.sub(r"\d+W /", "ERR! /", table), "every power reading is missing"),
            (tasks + tasks.replace("0: ", "1: "), 'both "0:" and "1:"'),
            (re.sub(r"Thu.*\n", "", fixture("log_scrapes/dated-mig.txt")), "--interval 15s"),
            ("# TYPE DCGM_FI_DEV_GPU_TEMP gauge\n", "no metric of a GPU's power"),
            ("# gpu sm mem\n# Idx % %\n0 1 2\n", "no column of power"),
            ("<nvidia_smi_log>" + "<a>" * 40 + "\n", "too deep"),
            ("<nvidia_smi_log><a b='" + "x\n" * 600, "too long"),
            ('<!DOCTYPE a [<!ENTITY e "x">]><nvidia_smi_log>&e;\n', "undefined entity"),
            (
                " Time (%)  Total Time (ns)  Instances  Name\n 99.0  1,024  2  gemm\n",
                "--format csv",
            ),
            (b"\n\x80\x01\x08\x01\x12\t/host:CPU\x1a\x00", "JAX"),
            (b"NVIDIA Tegra Profiler Report 2026\x00", "Nsight Systems"),
            ("t,power\n0,1\n1,2\n".encode("utf-16-le"), "UTF-8"),
        ]:
            with self.subTest(cause):
                self.assertIn(cause, self.refusal(self.log(text)))

    def test_a_total_is_read_once_it_is_known_for_one(self):
        text = lines("{t},5{w}.5", header="t,power\n")
        self.assertIn("--summed", self.refusal(self.log(text)))
        self.assertEqual(self.json("log.csv", "--summed")["max_reading_w"], 5102.5)
        self.assertEqual(self.json(self.log(text.replace("power", "total_power")))["gpus"], 1)
        self.assertIn("is a total", self.warnings)

    def test_options_name_columns_in_text_and_in_json(self):
        table = [
            (0, "a", 5000, "load"),
            (0, "b", 1000, "load"),
            (2000, "a", 0, ""),
            (2000, "b", 0, ""),
        ]
        keys = ("when", "unit", "x", "what")
        for text in (
            "".join(",".join(map(str, row)) + "\n" for row in [keys, *table]),
            "".join(json.dumps(dict(zip(keys, row, strict=True))) + "\n" for row in table),
        ):
            self.assertIn('no column "y"', self.refusal(self.log(text), "--power-column=y"))
            reply = self.json(
                *("log.csv", "--time-column=when", "--time-unit=ms", "--gpu-column=2"),
                *("--power-column=x", "--power-unit=mW", "--phase-column=what"),
            )
            self.assertEqual((reply["gpus"], reply["energy_j"]), (2, 12))
            self.assertEqual(reply["phases"][0]["name"], "load")

    def test_an_option_without_an_effect_is_an_error(self):
        table, trace = FIXTURES / "log/smi.csv", FIXTURES / "trace/rank0.json"
        for path, option in [
            *((table, o) for o in ("--interval=1", "--time-unit=ms", "--power-unit=mW")),
            *((table, o) for o in ("--gpus=2", "--date-order=dmy", "--summed")),
            (FIXTURES / "log_smi_query/driver-470.txt", "--power-column=2"),
            (ROOT / "tests/compatibility/measure", "--phase-column=phase"),
            *((trace, o) for o in ("--time-column=1", "--windows=1", "--price=0.1")),
        ]:
            with self.subTest(option):
                self.assertIn(option.split("=")[0], self.refusal(path, option))

    def test_readings_without_times_are_spaced_by_the_interval(self):
        self.assertEqual(self.json(self.log("power.draw [W]\n100\n200\n50\n"))["energy_j"], 300)
        self.assertIn("--interval", self.warnings)
        self.assertAlmostEqual(self.json("log.csv", "--interval=100ms")["duration_s"], 0.2)
        self.assertNotIn("--interval", self.warnings)
        scrapes = fixture("log_scrapes/dated-mig.txt")
        for left_out in (r"Thu.*\n", r"(Thu|#).*\n"):
            reply = self.json(self.log(re.sub(left_out, "", scrapes)), "--interval=2")
            self.assertEqual((reply["gpus"], reply["energy_j"]), (2, 2700))

    def test_the_start_of_an_ambiguous_date_comes_from_the_next_day_or_an_option(self):
        text = "time,power\n01/07/2026 23:59:58,100\n01/07/2026 23:59:59,101\n"
        self.assertIsNone(self.json(self.log(text))["start_s"])
        self.assertIn("--date-order", self.warnings)
        self.assertEqual(self.json("log.csv", "--date-order=dmy")["start_s"], 1782950398)
        reply = self.json(self.log(text + "01/08/2026 00:00:00,102\n"))
        self.assertEqual((reply["start_s"], reply["energy_j"]), (1767830398, 201))

    def test_a_duration_in_the_jobs_output_is_not_a_snapshots_time(self):
        text = fixture("log_smi_table/driver-390.txt").replace("Thu", "Elapsed: 0:10:05\nThu")
        reply = self.json(self.log(text))
        self.assertEqual((reply["start_s"], reply["energy_j"]), (START_S, 1350))

    def test_a_spreadsheets_days_are_read_and_said(self):
        text = "t,power\n46023,100\n46023.0000231481,200\n46023.0000347222,50\n"
        self.assertAlmostEqual(self.json(self.log(text))["energy_j"], 400, delta=0.01)
        self.assertIn("spreadsheet", self.warnings)

    def test_a_partial_reply_of_prometheus_says_so(self):
        reply = json.loads(fixture("log_prometheus/prometheus.json"))
        self.assertFalse(self.json(self.log(json.dumps(reply)))["partial"])
        reply["warnings"] = ["store b is down"]
        self.assertTrue(self.json(self.log(json.dumps(reply)))["partial"])
        self.assertIn("store b is down", self.warnings)

    def test_a_damaged_xml_document_loses_only_its_own_readings(self):
        text = fixture("log_smi_xml/version-11.xml")
        self.assertEqual(self.json(self.log(text.replace("\n", "")))["energy_j"], 1350)
        self.assertEqual(
            self.json(self.log(text.replace(">250.25", ">&250.25")))["energy_j"], 1399.75
        )
        self.assertIn("the XML is broken", self.warnings)
        self.assertEqual(self.json(self.log(text[: text.index("310.00") + 2]))["energy_j"], 1000.25)
        self.assertIn("truncated", self.warnings)

    def test_codecarbons_runs_are_added_up_but_have_no_peak(self):
        path = self.log(
            "timestamp,project_name,run_id,duration,emissions,gpu_power,gpu_energy,energy_consumed,gpu_count\n"
            "2026-01-01T00:01:00,a,1,36,0.1,7,0.004,0.005,2\n"
            "2026-01-01T00:03:00,a,2,18,0.1,7,0.001,0.002,2\n"
        )
        reply = self.json(path)
        self.assertEqual((reply["gpus"], reply["energy_j"], reply["peak_w"]), (2, 18000, None))
        self.assertAlmostEqual(reply["max_reading_w"], 200)
        self.assertIn("--budget", self.refusal(path, "--budget=500"))
        self.assertIn("on its own", self.refusal(path, FIXTURES / "log/smi.csv"))

    def test_a_runs_own_log_is_read_by_its_counter(self):
        text = fixture("log_own/power.csv").replace(",450.000,", ",460.000,")
        reply = self.json(self.log(text))
        self.assertEqual((reply["energy_source"], reply["energy_j"]), ("counter", 1360))
        simulated = self.json(ROOT / "tests/compatibility/measure/power.csv")
        self.assertEqual(simulated["basis"], "simulated")
