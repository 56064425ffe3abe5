"""`fleet serve` and `fleet status`, live, and judged by the simulated GPUs' own limits."""

import json
import shutil
import signal

from .harness import WATTSHED, Case
from .site import GPUS, LIFETIME, OTHER_W, SAFE_W, Broker, Proxy, Site, certify

NODES, BUSY = 8, 3
BUDGET_W = NODES * (SAFE_W + OTHER_W) + 200
HIGH_W, LEAST_W = SAFE_W + 100, GPUS * 100


class Guarantee(Site):
    def await_raised(self, *nodes, above_w=SAFE_W):
        self.wait_until(
            f"{nodes} are raised", lambda: all(self.limits_w(node) > above_w for node in nodes)
        )

    def await_trouble(self, node, state):
        self.wait_until(
            f"n{node} is {state}", lambda: self.troubles().get(f"n{node}", {}).get("state") == state
        )

    def start_site(self):
        self.broker = Broker(self)
        self.proxy = Proxy(self, self.broker.port)
        self.build(NODES, self.broker.url)
        self.configure(1, self.proxy.url)
        self.watch()
        for node in range(NODES):
            self.start_daemon(node)
        self.wait_until("all are at their safe shares", lambda: self.total_w() == BUDGET_W - 200)
        self.first_moment = len(self.moments) - 1
        self.jobs = [self.load(node) for node in range(BUSY)]

    def lose_the_leader(self):
        leader = self.serve("first", BUDGET_W, *LIFETIME)
        self.await_raised(*range(BUSY), above_w=HIGH_W)
        self.standby = self.serve("second", BUDGET_W, *LIFETIME)
        leader.kill()
        self.load(BUSY)
        self.await_raised(BUSY)
        self.assertIn("leading", self.log("second"))

    def lose_a_node_and_then_the_leader(self):
        """The next leader never hears from this node, whose GPUs stay above their safe share."""
        self.daemons[0].kill()
        self.await_trouble(0, "silent")
        held_w = self.limits_w(0)
        self.assertGreater(held_w, SAFE_W)

        self.standby.kill()
        self.leader = self.serve("third", BUDGET_W, *LIFETIME, "--json")
        self.load(BUSY + 1)
        self.await_raised(BUSY + 1, above_w=self.limits_w(BUSY + 1) + 50)
        self.assertGreaterEqual(self.troubles()["n0"]["counted_w"], held_w)
        self.start_daemon(0)
        self.wait_until("all is well", lambda: not self.troubles())

    def disconnect_a_node_and_lower_the_limit(self):
        self.await_raised(1)
        self.proxy.connected = False
        self.wait_until("its grant expires", lambda: self.limits_w(1) == SAFE_W)
        target_w = NODES * (LEAST_W + OTHER_W) + 100
        self.announce(f"now,,{target_w}\n")
        self.wait_until("there is a shortfall", lambda: self.status().get("shortfall_w", 0) > 100)
        self.proxy.reconnect()
        self.wait_until("the cut holds", lambda: self.total_w() <= target_w)

        self.daemons[2].kill()
        self.daemons[2].wait()
        self.start_daemon(2)
        self.wait_until("all is well", lambda: not self.troubles())
        lifted = len(self.moments)
        held = next(i for i, moment in enumerate(self.moments) if self.total_w(moment) <= target_w)
        self.assertLessEqual(max(map(self.total_w, self.moments[held:lifted])), target_w)
        self.announce("")

    def lose_the_broker(self):
        self.await_raised(0, 1, 2)
        self.broker.kill()
        self.wait_until("all grants expire", lambda: max(self.moments[-1][1:]) == SAFE_W)
        self.broker.start()
        self.await_raised(0, 1, 2)

    def lose_the_store(self):
        revisions = []
        self.wait_until(
            "it answers", lambda: revisions.append(self.status().get("revision")) or revisions[-1]
        )
        self.broker.kill()
        shutil.rmtree(self.folder / "store")
        self.broker.start()
        self.wait_until(
            "a later term begins", lambda: self.status().get("revision", 0) > revisions[-1]
        )
        self.wait_until("all is well", lambda: not self.troubles())

    def test_it_holds_as_leaders_nodes_a_link_and_the_broker_fail(self):
        self.start_site()
        self.lose_the_leader()
        self.lose_a_node_and_then_the_leader()
        self.disconnect_a_node_and_lower_the_limit()
        self.lose_the_broker()
        self.lose_the_store()

        self.leader.send_signal(signal.SIGINT)
        summary = json.loads(self.leader.communicate()[0])
        self.assert_documented(summary)
        highest_w = max(map(self.total_w, self.moments[self.first_moment :]))
        self.assertLessEqual(highest_w, BUDGET_W)
        self.assertGreater(highest_w, 0.98 * BUDGET_W)
        self.assertEqual((self.leader.returncode, summary["basis"]), (0, "simulated"))
        self.assertGreater(summary["events"][0]["compliance"]["worst_shortfall_w"], 100)
        self.assertGreater(max(job["lost_in_events_s"] for job in summary["jobs"]), 0)


class Warnings(Site):
    def test_a_warning_about_a_file_lasts_until_the_file_is_mended(self):
        self.build(1, Broker(self).url)
        self.serve("leader", 1000)
        self.wait_until("it answers", self.status)
        self.announce("soon,later,1kW\n")
        self.wait_until("it warns", lambda: "still holds" in str(self.status().get("warnings")))
        self.announce("now,+1h,900W\n")
        self.wait_until("the warning has gone", lambda: self.status().get("warnings") == [])
        self.assertEqual(self.log("leader").count("still holds"), 1)


class Observing(Site):
    def test_an_observer_changes_nothing_and_reports_the_peak(self):
        self.build(1, Broker(self).url)
        self.configure(0, more="")
        self.watch()
        self.start_daemon(0)
        self.load(0)
        self.serve("observer", SAFE_W + OTHER_W, "--observe")

        def has_seen_excess():
            return any(job["excess_j"] > 100 for job in self.status().get("jobs", []))

        self.wait_until("it has seen what it would cap", has_seen_excess)
        self.wait_until(
            "a window shows that",
            lambda: (self.status()["compliance"]["peak_w"] or 0) > SAFE_W + OTHER_W,
        )
        shown = self.call(WATTSHED, "fleet", "status", "--nats", self.url).stdout
        self.assertIn("nothing is capped", shown)
        self.assertIn("assumed", shown)
        self.assertEqual([moment[1:] for moment in self.moments], [[GPUS * 400]])


class Security(Site):
    def test_a_site_runs_over_tls_with_credentials_and_refuses_others(self):
        signed = ("-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1")
        certify(self, "ca")
        certify(self, "stranger")
        certify(self, "server", *signed)
        certify(self, "client", *signed)
        broker = Broker(
            self,
            "tls { cert_file: server.pem, key_file: server.key, ca_file: ca.pem, verify: true }\n"
            "authorization { user: site, password: secret }\n",
        )
        (self.folder / "right").write_text("site:secret\n")
        (self.folder / "wrong").write_text("site:guess\n")
        files = {"credentials": "right", "tls-ca": "ca.pem"}
        files |= {"tls-certificate": "client.pem", "tls-key": "client.key"}

        def options(**changes):
            return [f"--{name}={file}" for name, file in (files | changes).items()]

        self.build(1, broker.url)
        lines = [f"{name.replace('-', '_')} = {self.folder / file}" for name, file in files.items()]
        self.configure(0, more="\n".join([f"safe_share = {SAFE_W}", *lines]))
        self.options = options()
        self.watch()
        self.start_daemon(0)
        self.serve("leader", 700, *LIFETIME)

        status = (WATTSHED, "fleet", "status", "--nats", self.url)
        outsiders = [
            self.start(*status, *options(credentials="wrong")),
            self.start(*status, *options(**{"tls-ca": "stranger.pem"})),
        ]
        self.wait_until("it is granted the budget", lambda: self.total_w() == 700)
        for outsider, reason in zip(
            outsiders, ("credentials were refused", "TLS failed"), strict=True
        ):
            self.assertIn(reason, outsider.communicate()[1])
            self.assertEqual(outsider.returncode, 1)


class Refusals(Case):
    """None of these gets as far as a broker."""

    def refuse(self, nodes, *options):
        (self.folder / "nodes.csv").write_text(f"node,safe_share,other_load,rack\n{nodes}")
        command = (WATTSHED, "fleet", "serve", "nodes.csv", "--nats", ",", "--budget", "2kW")
        return self.call(*command, *options, status=2).stderr

    def test_safe_shares_that_break_a_limit(self):
        (self.folder / "racks.csv").write_text("name,power\nr1,900\n")
        self.assertIn("add up to 2100 W", self.refuse("a,800,200,\nb,900,200,\n"))
        self.assertIn("add up to 2001 W", self.refuse("a,800,200,\n", "--other-load", 1001))
        self.assertIn(
            "in r1 add up to 1000 W", self.refuse("a,800,200,r1\n", "--limits", "racks.csv")
        )

    def test_tables_and_options_that_make_no_sense(self):
        (self.folder / "jobs.csv").write_text("job,floor\nx,120%\n")
        for nodes, options, reason in [
            ("a,800,0,\na,800,0,\n", (), 'nodes.csv:3: "a" is listed twice'),
            ("a.>,800,0,\n", (), "cannot name a node"),
            ("a,800,0,\nTotal,800,0,\n", (), "looks like a sum"),
            ("a,800,0,r1\n", (), "set --limits"),
            ("a,800,0,\n", ("--jobs", "jobs.csv"), "jobs.csv:2: floor 120%"),
            ("a,800,0,\n", ("--events", "missing.csv"), "missing.csv"),
            ("a,800,0,\n", ("--site", "a.b"), "cannot name a site"),
            ("a,800,0,\n", ("--grant-lifetime", "10ms"), "out of range"),
            ("a,800,0,\n", ("--html", "nodes.csv"), "is an input"),
            ("a,800,0,\n", (), "NATS servers has a bad URL, number 1"),
        ]:
            with self.subTest(reason):
                self.assertIn(reason, self.refuse(nodes, *options))
