"""The history that live coordinators store, judged by the simulated GPUs' own energy."""

import math
import shutil
import sys
import time
from datetime import datetime

from .harness import WATTSHED
from .site import LIFETIME, OTHER_W, SAFE_W, Broker, MadeUpHistory, Peer, Site

# One GPU works for half of each second, so readings that are a second apart all find it alike.
SWINGING_JOB = """
import ctypes, time
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
cuda.cuCtxSetCurrent(context)
while True:
    cuda.ws_sim_launch(None, 0, ctypes.c_double(0.5))
    time.sleep(1 - time.time() % 1)
"""


class Recorded(Site):
    def sleep_until(self, at_s):
        self.wait_until("it is time", lambda: time.time() > at_s, seconds=90)

    def compare_energy(self, rows):
        """The GPUs' energy in the seconds in which all were read: as reported, and as it was."""
        read = [row for row in rows if row["measured_s"] == "1"]
        starts_s = [datetime.fromisoformat(row["start"]).timestamp() for row in read]
        return (
            sum(int(row["measured_w"]) - int(row["other_w"]) for row in read),
            sum(self.energy_j(start_s, start_s + 1) for start_s in starts_s),
        )


class Failover(Recorded):
    def test_an_event_is_reported_though_its_leader_and_the_broker_were_killed(self):
        nodes, limit_w = 3, 3 * (SAFE_W + OTHER_W) - 150
        broker = Broker(self)
        self.build(nodes, broker.url)
        self.watch()
        self.watch_energy()
        for node in range(nodes):
            self.start_daemon(node)
            self.load(node)
        leader = self.serve("first", 2100, *LIFETIME)
        self.wait_until("the budget is given out", lambda: 2050 < self.total_w() <= 2100)
        standby = self.serve("second", 2100, *LIFETIME)
        # A record begins with the event, so the leader dies before it has stored any of that.
        start_s = 10 * math.ceil((time.time() + 6) / 10)
        self.announce(f"{start_s},{start_s + 30},{limit_w}\n")

        self.sleep_until(start_s + 8)
        leader.kill()
        self.await_log("second", "leading")
        self.sleep_until(start_s + 14)
        broker.kill()
        down_s = time.time()
        self.sleep_until(down_s + 6)
        up_s = time.time()
        broker.start()
        self.sleep_until(start_s + 33)
        standby.terminate()
        standby.communicate()

        report = self.report("--event=last", "--csv=windows.csv")
        (event,) = report["events"]
        judged = event["compliance"]
        self.assertEqual((report["basis"], judged["other_load"]), ("simulated", "configured"))
        self.assertEqual((event["start_s"], event["end_s"]), (start_s, start_s + 30))
        self.assertEqual((event["limit_w"], event["partial"]), (limit_w, False))
        self.assertEqual(judged["measured_s"] + judged["bounded_s"] + judged["unknown_s"], 30)
        self.assertNotEqual(event["verdict"], "met")
        self.assertGreater(event["baseline_w"], limit_w)
        self.assertGreater(event["shed_j"], 0)
        self.assertEqual(len(report["jobs"]), nodes)
        self.assertGreater(min(job["lost_in_events_s"] for job in report["jobs"]), 0)

        rows = [row for row in self.read_rows("windows.csv") if row["limit_w"]]
        unheard = rows[math.ceil(down_s + 1.5) - start_s : math.floor(up_s) - start_s]
        self.assertEqual(
            {(row["verdict"], row["measured_w"]) for row in unheard}, {("unknown", "")}
        )
        for part in (rows[:8], rows[8:14], rows[20:]):
            self.assertIn("met", [row["verdict"] for row in part])
        reported_j, true_j = self.compare_energy(rows)
        print(f"{judged['measured_s']:.0f} s measured: {reported_j} J for {true_j:.0f} J")
        self.assertAlmostEqual(reported_j / true_j, 1, delta=0.05)


class Pilot(Recorded):
    def test_a_pilot_reports_the_energy_of_a_job_that_swings_as_often_as_it_is_read(self):
        self.build(1, Broker(self).url)
        self.configure(0, more="", interval="1s")
        self.watch_energy()
        self.start(sys.executable, "-c", SWINGING_JOB, env=self.machines[0].env)
        self.start_daemon(0)
        self.await_log("n0", "connected")
        self.announce(f"+4s,+1h,{200 + OTHER_W}\n")
        self.serve("observer", 900, "--observe", "--duration=20s").communicate()

        report = self.report("--csv=windows.csv")
        self.assertEqual((report["pilot"], report["events"][0]["partial"]), (True, True))
        reported_j, true_j = self.compare_energy(self.read_rows("windows.csv")[3:])
        print(f"a swinging job: {reported_j} J for {true_j:.0f} J")
        self.assertAlmostEqual(reported_j / true_j, 1, delta=0.1)


class Stream(Site):
    def describe(self, peer, part="config"):
        time.sleep(0.2)
        return peer.ask(f"$JS.API.STREAM.INFO.{MadeUpHistory.STREAM}", {}).get(part, {})

    def test_the_time_for_which_it_is_kept_only_grows(self):
        broker = Broker(self)
        peer = Peer(self, broker, "answers")
        self.build(1, broker.url)

        def count_records():
            return self.describe(peer, "state").get("messages", 0)

        for asked, kept_days in (("30days", 30), ("24h", 30), ("60days", 60)):
            before = count_records()
            leader = self.serve(asked, 700, "--keep-history", asked)
            self.wait_until("it has stored one", lambda before=before: count_records() > before)
            leader.terminate()
            leader.communicate()
            self.assertEqual(self.describe(peer)["max_age"], kept_days * 86400 * 10**9)

    def test_an_event_is_stored_again_when_the_store_has_been_lost(self):
        broker = Broker(self)
        self.build(1, broker.url)
        self.announce("now,+1h,600\n")
        self.serve("observer", 700, "--observe")
        self.wait_until("it has a record", lambda: self.has_report("--event=last"))
        broker.kill()
        shutil.rmtree(self.folder / "store")
        broker.start()
        self.wait_until("it has one again", lambda: self.has_report("--event=last"))

    def test_a_full_history_leaves_room_for_the_leader_record(self):
        broker = Broker(
            self, "jetstream { store_dir: store, max_file_store: 3MB }", jetstream=False
        )
        peer = Peer(self, broker, "answers")
        self.build(1, broker.url)
        first = self.serve("first", 700, *LIFETIME)
        self.wait_until("it has its size", lambda: self.describe(peer).get("max_bytes") == 1 << 20)
        for _ in range(200):
            peer.publish("wattshed.default.history.live.0", "x" * 20000, "answers")
            self.assertNotIn("error", peer.hear())
        first.terminate()
        self.watch()
        self.start_daemon(0)
        self.serve("second", 700, *LIFETIME)
        self.wait_until("it is granted the budget", lambda: self.total_w() == 700)
        self.await_log("second", "the history has nearly filled its 1.049 MB")

    def test_without_room_for_a_history_the_site_is_led_and_warned(self):
        broker = Broker(
            self, "jetstream { store_dir: store, max_file_store: 200KB }", jetstream=False
        )
        self.build(1, broker.url)
        self.watch()
        self.start_daemon(0)
        self.serve("leader", 700, *LIFETIME)
        self.wait_until("it warns", lambda: "no room" in str(self.status().get("warnings")))
        self.wait_until("it is granted the budget", lambda: self.total_w() == 700)

    def test_it_gains_the_replicas_of_the_bucket_and_is_read_without_one(self):
        stores = (f"jetstream {{ store_dir: store{i}, max_file_store: 48MB }}" for i in range(3))
        brokers = Broker.cluster(self, *stores, jetstream=False)
        brokers[1].start()
        peer = Peer(self, brokers[0], "answers")
        self.build(1, brokers[0].url)
        self.serve("leader", 700, *LIFETIME)
        self.wait_until("it has a record", self.has_report, 120)
        self.assertLess(self.describe(peer).get("num_replicas", 0), 3)
        brokers[2].start()
        self.wait_until("it has three", lambda: self.describe(peer).get("num_replicas") == 3, 120)
        self.wait_until("it has its size", lambda: self.describe(peer).get("max_bytes") == 16 << 20)

        def is_copied():
            replicas = self.describe(peer, "cluster").get("replicas", [])
            return [replica["current"] for replica in replicas] == [True, True]

        self.wait_until("each has a copy", is_copied, 120)
        brokers[2].kill()
        self.wait_until("it has a leader", self.has_report, 120)
        self.report("--from=-7days")  # each day's consumer may be given to the dead server

    def has_report(self, *options):
        time.sleep(0.5)
        report = self.start(WATTSHED, "fleet", "report", "--nats", self.url, *options)
        return bool(report.communicate()[0])

    def test_the_documented_permissions_are_enough(self):
        api, stream = "$JS.API.CONSUMER", MadeUpHistory.STREAM
        rights = {
            "coordinator": (
                ["wattshed.default.>", "$JS.API.>", "$KV.wattshed-default.>", "_INBOX.>"],
                ["wattshed.default.>", "_INBOX.>"],
            ),
            "reporter": (
                [
                    f"{api}.CREATE.{stream}",
                    f"{api}.MSG.NEXT.{stream}.*",
                    f"{api}.DELETE.{stream}.*",
                ],
                ["_INBOX.>"],
            ),
        }
        users = ", ".join(
            f"{{ user: {user}, password: p, permissions: {{ publish: {out}, subscribe: {into} }} }}"
            for user, (out, into) in rights.items()
        )
        url = Broker(self, f"authorization {{ users: [{users}] }}").url
        self.build(1, url.replace("//", "//coordinator:p@"))
        self.announce("now,+1h,600\n")
        leader = self.serve("leader", 700)
        self.url = url.replace("//", "//reporter:p@")
        self.wait_until("it has a record", self.has_report)
        leader.terminate()
        leader.communicate()
        self.assertNotIn("Violation", self.log("nats"))

    def test_a_status_is_not_sent_where_only_coordinators_may_write(self):
        broker = Broker(self)
        peer, listener = Peer(self, broker, "answers"), Peer(self, broker, "*.*.history.live.0")
        self.build(1, broker.url)
        self.serve("observer", 700, "--observe")
        self.wait_until("it answers", self.status)
        request = {"version": 1, "type": "status"}
        peer.publish("wattshed.default.status", request, "wattshed.default.history.live.0")
        self.wait_until("it answers the next", lambda: peer.ask("wattshed.default.status", request))
        peer.publish("wattshed.default.history.live.0", "the first")
        self.assertEqual(listener.hear(), "the first")
