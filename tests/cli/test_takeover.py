"""What outlasts a coordinator: the site's terms, and its record's replicas."""

import json
from pathlib import Path

from .site import Broker, Peer, Site

QUICK = ("--grant-lifetime", "1s")
SAMPLES = Path(__file__).parents[1] / "compatibility/site"


class Terms(Site):
    def lead(self, name, budget_w, *options):
        """Returns a coordinator, and its first status as leader."""
        coordinator, seen = self.serve(name, budget_w, *QUICK, *options), []
        self.await_log(name, "leading")
        self.wait_until("it answers", lambda: seen.append(self.status()) or seen[-1])
        return coordinator, (seen[-1]["budget_w"], seen[-1]["target_w"])

    def test_only_a_request_raises_them(self):
        self.build(1, Broker(self).url)
        self.announce("now,+1h,700\n")
        (self.folder / "stale.csv").write_text("start,end,limit\n")
        (self.folder / "jobs.csv").write_text("job,weight\nserve,3\n")
        stale = ("--events", "stale.csv")
        for name, budget_w, options, expected in [
            ("first", 1000, ("--jobs", "jobs.csv"), (1000, 700)),
            ("larger", 2000, stale, (1000, 700)),
            ("smaller", 900, stale, (900, 700)),
            ("again", 1000, (), (900, 700)),
            ("asked", 2000, ("--replace-terms",), (2000, 700)),
        ]:
            coordinator, found = self.lead(name, budget_w, *options)
            self.assertEqual(found, expected, name)
            coordinator.kill() if name == "first" else coordinator.terminate()
            coordinator.wait()
        self.assertIn("keep the budget at 1 kW, and not 2 kW", self.log("larger"))
        self.assertIn("weights and floors that this coordinator was not given", self.log("again"))

    def test_a_record_of_version_1_is_led_from(self):
        broker = Broker(self)
        self.build(0, broker.url)
        rows = "gpu001,100,0\ngpu002.hall,100,0\n"
        (self.folder / "nodes.csv").write_text(f"node,safe_share,other_load\n{rows}")
        peer, key = Peer(self, broker, "answers"), "$KV.wattshed-default."
        stream = {"name": "KV_wattshed-default", "subjects": [f"{key}>"], "max_msgs_per_subject": 1}
        peer.publish("$JS.API.STREAM.CREATE.KV_wattshed-default", stream, "answers")
        peer.hear()
        record = json.loads((SAMPLES / "mandate.json").read_text())
        peer.publish(f"{key}mandate", record | {"holds_s": 0}, "answers")
        peer.hear()
        self.assertEqual(self.lead("leader", 1000)[1], (1000, 1000))
        self.assertEqual(self.status()["committed_w"], 750)


class Replicas(Site):
    def test_the_record_spreads_to_a_server_that_returns(self):
        first, second, third = Broker.cluster(self, "", "", "")
        peer, stream = Peer(self, first, "answers"), "KV_wattshed-default"
        one = {"name": stream, "subjects": ["$KV.wattshed-default.>"], "max_msgs_per_subject": 1}
        self.build(1, f"{first.url},{second.url},{third.url}")

        def replicas():
            info = peer.ask(f"$JS.API.STREAM.INFO.{stream}", {})
            return info.get("config", {}).get("num_replicas")

        second.start()
        self.wait_until(
            "there is a bucket with one replica",
            lambda: "config" in peer.ask(f"$JS.API.STREAM.CREATE.{stream}", one),
        )
        self.serve("leader", 1000, "--grant-lifetime", "2s")
        self.wait_until("it has two", lambda: replicas() == 2)
        third.start()
        self.wait_until("it has three", lambda: replicas() == 3)
        self.wait_until("the site is still led", self.status)
