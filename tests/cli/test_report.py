"""`fleet report`, on made-up records."""

import json

from .harness import ROOT, WATTSHED
from .site import Broker, MadeUpHistory, Site

START_S = 1782914400  # 2026-07-01 14:00 UTC
END_S, LIMIT_W = START_S + 900, 600


class Report(Site):
    def setUp(self):
        super().setUp()
        broker = Broker(self)
        self.url, self.options = broker.url, ("--zone=UTC",)
        self.history = MadeUpHistory(self, broker)

    def record_event(self):
        """The load ramps down from 900 W before the event, and nothing of the event is stored."""
        self.history.limits(START_S - 1000, [START_S, END_S, LIMIT_W])
        self.history.readings(START_S - 900, 840, 900)
        self.history.readings(START_S - 60, 60, 700, target_w=700)

    def text(self, *options, status=0):
        done = self.call(WATTSHED, "fleet", "report", "--nats", self.url, *options, status=status)
        return done.stderr if status else done.stdout

    def event(self, *options):
        (event,) = self.report("--event=last", *options)["events"]
        return event

    def test_an_event_is_unknown_until_all_of_it_is_recorded(self):
        self.record_event()
        event = self.event()
        self.assertEqual((event["verdict"], event["shed_j"]), ("unknown", None))
        self.assertEqual((event["limit_w"], event["compliance"]["unknown_s"]), (LIMIT_W, 900))

        self.history.readings(START_S, 899, 500)
        self.assertEqual(self.event("--window=15min")["verdict"], "unknown")
        self.history.readings(END_S - 1, 1, 100, unmeasured_w=450)
        event = self.event()
        self.assertEqual((event["verdict"], event["compliance"]["bounded_s"]), ("met", 1))
        self.assertEqual((event["baseline_w"], event["baseline_s"]), (900, 840))
        self.assertEqual(event["shed_j"], 899 * 400 + 350)
        self.assertEqual(self.event("--baseline=1kW")["shed_j"], 899 * 500 + 450)
        self.assertTrue(
            self.text("--event=2026-07-01 16:05", "--zone=Europe/Berlin").startswith(
                "Met: the limit of 600 W from 2026-07-01 16:00:00 to 16:15:00 UTC+02:00 was kept"
            )
        )

    def test_the_reader_chooses_the_window(self):
        self.record_event()
        self.history.readings(START_S, 900, [650] * 10 + [500] * 890)
        judged = self.event()["compliance"]
        self.assertEqual((judged["verdict"], judged["windows_missed"]), ("missed", 10))
        self.assertEqual(judged["missed_by_w"], 50)

        self.assertEqual(self.event("--window=5min", "--csv=windows.csv")["verdict"], "met")
        rows = self.read_rows("windows.csv")
        self.assertEqual(
            [
                (row["start"][11:], row["limit_w"], row["measured_w"], row["verdict"])
                for row in rows
            ],
            [
                ("13:56:15+00:00", "", "847", "met"),
                ("14:00:00+00:00", "600", "505", "met"),
                ("14:05:00+00:00", "600", "500", "met"),
                ("14:10:00+00:00", "600", "500", "met"),
                ("14:15:00+00:00", "", "", "unknown"),
            ],
        )

    def test_the_report_of_one_event_shows_no_time_of_another_as_met(self):
        before, after = [START_S - 90, START_S - 30, 300], [END_S, END_S + 60, 300]
        self.history.limits(START_S - 1000, before, [START_S, END_S, LIMIT_W], after)
        self.history.readings(START_S - 900, 2700, 500)
        report = self.report(f"--event={START_S}")
        self.assertEqual((report["start_s"], report["end_s"]), (START_S - 30, END_S))

    def test_a_meter_above_the_limit_is_a_miss(self):
        self.record_event()
        self.history.readings(START_S, 900, 500, meter_w=[None] * 30 + [590] * 870, metered=True)
        event = self.event("--csv=windows.csv", "--html=page.html")
        self.assertEqual((event["verdict"], event["compliance"]["other_load"]), ("met", "metered"))
        last = [row for row in self.read_rows("windows.csv") if row["limit_w"]][-1]
        self.assertEqual((last["meter_w"], last["other_load"]), ("590", "metered"))
        self.assertIn("The site&#39;s meter", (self.folder / "page.html").read_text())
        self.assertIn("from meters for part of the time", self.text("--event=last"))

        self.history.readings(START_S + 30, 1, 500, meter_w=620, committed_w=None)
        judged = self.event()["compliance"]
        self.assertEqual((judged["verdict"], judged["missed_by_w"]), ("missed", 20))

    def test_a_pilot_is_kept_apart_from_the_site_that_is_led(self):
        self.history.limits(START_S - 10, [START_S, END_S, 300], kind="pilot")
        self.history.readings(START_S, 900, 800, kind="pilot")
        self.assertIn("This is a pilot", self.text("--event=last"))
        self.record_event()
        self.assertEqual(self.event()["verdict"], "unknown")
        self.assertEqual(self.event("--pilot")["compliance"]["missed_by_w"], 500)

    def test_names_stay_text_in_the_table_of_jobs(self):
        self.record_event()
        jobs = [['=cmd|"a",b', "@ml/x;=1", 8, True, 2000, 0], ["slurm:7", "", 2, False, 1500, 0]]
        for from_s in (START_S - 10, START_S, START_S):
            self.history.jobs(from_s, 10, *jobs)
        self.report("--event=last", "--jobs-csv=jobs.csv")
        self.assertEqual(
            [list(row.values())[:6] for row in self.read_rows("jobs.csv")],
            [
                ['\'=cmd|"a",b', "'@ml/x;'=1", "8", "assumed", "4.000", "2.000"],
                ["slurm:7", "", "2", "own", "3.000", "1.500"],
            ],
        )

    def test_the_stored_sample_still_reads_the_same(self):
        for line in (ROOT / "tests/compatibility/site/history.jsonl").read_text().splitlines():
            record = json.loads(line)
            last = "limits" if record["type"] == "limits" else record["from_s"] // 86400
            self.history.store(last, record)
        report = self.report(f"--from={START_S - 2}", f"--to={START_S + 4}")
        (event,) = report["events"]
        self.assertEqual((event["limit_w"], event["end_s"], event["partial"]), (3400, None, True))
        self.assertEqual((event["baseline_w"], event["shed_j"]), (4100, 3 * 4100 - 9900))
        self.assertEqual(report["gaps"], [{"start_s": START_S + 3, "end_s": START_S + 4}])
        self.assertEqual(
            [(job["job"], job["pod"], job["lost_in_events_s"]) for job in report["jobs"]],
            [("run:7:a", "ml/train-0", 0.75)],
        )

    def test_damaged_records_are_counted_and_later_ones_refused(self):
        self.record_event()
        self.history.readings(START_S, 900, "500")
        report = self.report("--event=last")
        self.assertEqual(report["verdict"], "unknown")
        self.assertIn("1 record of the history could not be read", report["warnings"][0])
        self.history.readings(START_S, 900, 500, version=2)
        self.assertIn("update wattshed", self.text("--event=last", status=1))

    def test_what_cannot_be_reported_says_why(self):
        self.assertIn("site default has no history yet", self.text(status=1))
        self.assertIn("site other has no history", self.text("--site=other", status=1))
        self.record_event()
        (self.folder / "mine.csv").write_text("start,end,limit\n")
        for options, reason in [
            (["--event=2026-07-01T13:00Z"], "no event at 2026-07-01 13:00:00 UTC"),
            (["--event=last", "--to=now"], "does not go with"),
            (["--from=14:00"], "not a certain date"),
            (["--from=-1h", "--to=-2h"], "must be before"),
            (["--from=-500days"], "over 400 days"),
            (["--window=0.5"], "whole seconds"),
            (["--zone=Mars/Olympus"], "is not known"),
            (["--csv=mine.csv"], "is not a table of windows"),
        ]:
            with self.subTest(reason):
                self.assertIn(reason, self.text("--zone=UTC", *options, status=2))
