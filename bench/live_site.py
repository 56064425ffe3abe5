"""How quickly a cut takes hold on a live site, and how many nodes one coordinator serves.

Usage: live_site.py, with tests on PYTHONPATH. The broker and all nodes share this machine.
"""

import json
import os
import statistics
import time
import unittest
from pathlib import Path

from cli.harness import BUILD
from cli.site import OTHER_W, SAFE_W, Broker, Site

CUTS, NODES = 20, 8
CROWDS, SECONDS = (1000, 2000, 4000, 8000, 12000, 16000, 20000), 30
MOST_LATE = 0.01


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Bench(Site):
    def cut(self, budget_w: int) -> float:
        self.announce("")
        self.wait_until("the site is back", lambda: self.total_w() > 0.98 * budget_w)
        time.sleep(0.337)  # out of step with the coordinator's rounds
        first, asked_s = len(self.moments), time.monotonic()
        self.announce(f"now,,{0.75 * budget_w}\n")
        self.wait_until("the cut holds", lambda: self.total_w() <= 0.75 * budget_w)
        held = next(
            moment for moment in self.moments[first:] if self.total_w(moment) <= 0.75 * budget_w
        )
        return held[0] - asked_s

    def test_cuts(self) -> None:
        budget_w = NODES * (SAFE_W + OTHER_W + 200)
        self.build(NODES, Broker(self).url)
        self.watch()
        for node in range(NODES):
            self.start_daemon(node)
            self.load(node)
        self.wait_until("all are at their safe shares", lambda: self.total_w() < budget_w)
        self.serve("leader", budget_w)
        times_s = [self.cut(budget_w) for _ in range(CUTS)]
        print(
            f"From writing an event until {NODES} simulated nodes' limits fit it, in {CUTS} cuts "
            f"(measured): median {statistics.median(times_s):.3f} s, worst {max(times_s):.3f} s"
        )
        self.assertLess(max(times_s), 1)

    def serve_crowd(self, nodes: int) -> bool:
        self.build(0, Broker(self, name=nodes).url)  # the last one holds a smaller site's terms
        rows = "".join(f"n{i},1600,500\n" for i in range(nodes))
        (self.folder / "nodes.csv").write_text(f"node,safe_share,other_load\n{rows}")
        coordinator = self.serve("leader", nodes * 2500, "--json")
        done = self.call(BUILD / "tests/bench-nodes", self.url, nodes, SECONDS)
        used = cpu_s(coordinator.pid) / SECONDS
        coordinator.terminate()
        coordinator.communicate()

        seen = json.loads(done.stdout)
        late = seen["late"] / seen["reports"]
        print(f"{nodes:7} {100 * late:15.2f}% {seen['expired']:8} {100 * used:12.0f}%", flush=True)
        return late <= MOST_LATE and not seen["expired"] and seen["behind_s"] < 1

    def test_nodes(self) -> None:
        print("Nodes of 8 GPUs, each reporting once a second (measured):")
        print("  nodes  not answered in 1 s  expired  of one core")
        served = 0
        for nodes in CROWDS:
            if not self.serve_crowd(nodes):
                break
            served = nodes
        print(f"One coordinator served {served} nodes.")


if __name__ == "__main__":
    unittest.main(verbosity=0)
