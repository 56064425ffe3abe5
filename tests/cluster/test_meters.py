"""A site that follows a made-up meter through a real Prometheus."""

import http.server
import math
import threading
import time

from cli.site import LIFETIME, SAFE_W, Broker, Site

from .prometheus import start_prometheus

NODES, OTHER_W = 2, 400
GPUS_W = NODES * SAFE_W
BUDGET_W = GPUS_W + NODES * OTHER_W
# With --meter-age 2s, the guarantee allows a rise of 10% in about 20 s. This just keeps to it.
NOTCHES, NOTCH_S = 130, 2


class Meter(http.server.BaseHTTPRequestHandler):
    """Two PDUs, which share the GPUs' true power over the last half second and the other load."""

    def do_GET(self):
        case = self.server.case
        until_s = case.totals[-2][0]
        total_w = case.energy_j(until_s - 0.5, until_s) / 0.5 + case.other_w
        series = (f'pdu_watts{{rack="r1",pdu="{pdu}"}} {total_w / 2}\n' for pdu in case.pdus)
        self.send_response(200)
        self.end_headers()
        self.wfile.write("".join(series).encode())

    def log_message(self, *_):
        pass


class Meters(Site):
    def start_site(self):
        self.build(NODES, Broker(self).url)
        rows = "".join(f"n{i},{SAFE_W},{OTHER_W},r1\n" for i in range(NODES))
        (self.folder / "nodes.csv").write_text(f"node,safe_share,other_load,rack\n{rows}")
        (self.folder / "racks.csv").write_text(f"name,power\nr1,{BUDGET_W}\n")
        self.watch()
        self.watch_energy()
        for node in range(NODES):
            self.start_daemon(node)
        self.wait_until("all are at their safe shares", lambda: self.gpus_w() == GPUS_W)
        for node in range(NODES):
            self.load(node)
        self.wait_until("there are totals", lambda: self.totals[-1][0] > self.totals[0][0] + 2)

    def start_meter(self):
        self.pdus = "ab"
        self.wander(0)
        meter = http.server.HTTPServer(("127.0.0.1", 0), Meter)
        meter.case = self
        threading.Thread(target=meter.serve_forever, daemon=True).start()
        self.addCleanup(meter.server_close)
        self.addCleanup(meter.shutdown)
        self.prometheus, self.server = start_prometheus(self, f"127.0.0.1:{meter.server_port}")

    def wander(self, notch):
        """By 20% about its mean, from its lowest up to the constant and back."""
        self.other_w = NODES * OTHER_W / 1.2 * (1 - 0.2 * math.cos(2 * math.pi * notch / NOTCHES))

    def gpus_w(self, moment=None):
        return sum((moment or self.moments[-1])[1:])

    def await_meters(self, state):
        def states():
            return [meter["state"] for meter in self.status().get("meters", [])]

        self.wait_until(f"the meters are {state}", lambda: states() == [state] * 2)

    def await_freed(self):
        self.wait_until("power is freed", lambda: self.gpus_w() > GPUS_W + 50, seconds=120)

    def await_fallback(self, state, words):
        self.await_meters(state)
        self.wait_until("the constant holds", lambda: self.gpus_w() <= GPUS_W)
        self.await_log("leader", words)

    def follow_the_wander(self):
        """It moves one notch for each answer, so a slow host does not make it steeper."""
        given_w, peak_w = [], 0
        for notch in range(NOTCHES):
            first = len(self.moments) - 1
            self.wander(notch)
            time.sleep(NOTCH_S)
            self.wait_until("the leader answers", self.status)
            peak_w = max(peak_w, max(map(self.gpus_w, self.moments[first:])) + self.other_w)
            given_w.append(self.gpus_w())
        gain = sum(given_w) / NOTCHES / GPUS_W - 1
        print(f"\nsimulated: GPUs get {gain:.1%} more, and the most was {peak_w / BUDGET_W:.1%}")
        self.assertLessEqual(peak_w, BUDGET_W)
        self.assertGreater(gain, 0)

    def test_gpus_get_what_the_other_load_leaves_until_the_meter_fails(self):
        self.start_site()
        self.start_meter()
        queries = ("--meter", "pdu_watts", "--rack-meters", 'pdu_watts{pdu=~"a|b"} + 0')
        meters = ("--prometheus", self.server, *queries, "--meter-age", "2s")
        self.serve("leader", BUDGET_W, *LIFETIME, "--limits", "racks.csv", *meters)
        self.await_freed()
        self.follow_the_wander()

        self.await_freed()
        self.pdus = "a"
        self.await_fallback("fewer-series", "has fewer series")
        self.pdus = "ab"
        self.await_freed()
        self.prometheus.kill()
        self.await_fallback("stale", "no new reading")
        self.assertIn("--meter: ", self.log("leader"))

    def test_a_wrong_query_is_named_and_frees_nothing(self):
        self.start_site()
        self.start_meter()
        wrong = {
            "pdu_watts{": "the query is refused: ",
            "pdu_watts[1m]": "does not give an instant vector",
            "pdu_volts": "finds no series",
            "pdu_watts / 1000": "reads too little",
            "pdu_watts * 1000": "reads far more",
        }
        for i, (query, words) in enumerate(wrong.items()):
            meter = ("--prometheus", self.server, "--meter", query)
            leader = self.serve(f"c{i}", BUDGET_W, *LIFETIME, "--limits", "racks.csv", *meter)
            self.await_log(f"c{i}", words)
            self.assertLessEqual(self.gpus_w(), GPUS_W)
            leader.terminate()
            leader.wait()
