"""A real Prometheus, with the shipped rules and the dashboard's queries."""

import json
import os
import re
import socket
from urllib.parse import urlencode

from cli.harness import ROOT
from cli.node import PACKAGING, Node, fetch

from .prometheus import start_prometheus

ALERTS = PACKAGING / "prometheus/alerts.yml"


class Prometheus(Node):
    def query(self, expression):
        status, text = fetch(f"{self.server}/api/v1/query?{urlencode({'query': expression})}")
        return json.loads(text)["data"]["result"] if status == 200 else []

    def test_it_scrapes_all_that_the_dashboard_and_the_alerts_ask_for(self):
        broker = socket.socket()
        self.addCleanup(broker.close)
        broker.bind(("127.0.0.1", 0))  # and never answers
        self.configure(
            f"[site]\nnats = 127.0.0.1:{broker.getsockname()[1]}\nnode = n1\nsafe_share = 1200\n"
            f"state = {self.folder}/state"
        )
        self.start_daemon()
        self.wattshed("reset", "--gpus", 0, "--for-job", 42, "--user", os.geteuid())
        self.assertEqual(self.lease(0).ask("limit", limit_w=250), "done")
        saving = self.connect().ask("saving", gpu="0", added_j=7, added_margin_j=2)
        self.assertEqual(saving, "done")
        _, self.server = start_prometheus(self, self.url.removeprefix("http://"), ALERTS)

        dashboard = json.loads((PACKAGING / "grafana/wattshed.json").read_text())
        for panel in dashboard["panels"]:
            for target in panel["targets"]:
                asked = re.sub(r"\$__\w+", "1m", target["expr"]).replace("$instance", ".+")
                self.wait_until(f"{asked} has data", lambda asked=asked: self.query(asked))
        for name in re.findall(r"wattshed_\w+", ALERTS.read_text()):
            self.assertTrue(self.query(name), name)
        for expression in (
            'wattshed_gpu_power_limit_watts{gpu="0"} == 250',
            'wattshed_gpu_fallback_watts{gpu="0"} == 300',
            'wattshed_site_connected{node="n1"} == 0',
            'wattshed_gpu_clock_hertz{gpu="0", clock="core"} == 900e6',
            f'wattshed_lease_info{{uuid="{self.uuids[0]}", slurm_job_id="42"}}',
            'wattshed_job_saved_joules{slurm_job_id="42"} == 7',
            'wattshed_job_saved_margin_joules{slurm_job_id="42"} == 2',
        ):
            self.assertEqual(len(self.query(expression)), 1, expression)
        self.call("promtool", "check", "metrics", input=fetch(f"{self.url}/metrics")[1])

    def test_each_alert_fires_for_its_fault_and_for_no_other(self):
        self.call("promtool", "check", "rules", ALERTS)
        self.call("promtool", "test", "rules", ROOT / "tests/fixtures/alerts/cases.yml")
