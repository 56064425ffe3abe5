"""How quickly a cut takes hold, how many nodes a coordinator serves, and what its history costs.

Usage: live_site.py, with tests on PYTHONPATH. The broker and all nodes share this machine.
"""

import json
import os
import random
import statistics
import time
import unittest
from pathlib import Path

from commands import peak_mb

from cli.harness import BUILD, WATTSHED
from cli.site import OTHER_W, SAFE_W, Broker, MadeUpHistory, Site

CUTS, NODES = 20, 8
CROWDS, SECONDS = (1000, 2000, 4000, 8000, 10000, 12000, 16000, 20000), 30
MOST_LATE = 0.01
DAYS, DAY_S, JOBS = 30, 86400, 10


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

    @staticmethod
    def store_month(history: MadeUpHistory, from_s: int) -> None:
        """What a leader and a standby store for a 2 MW site that has an event each day."""
        draw = random.Random(1)
        events = [
            [from_s + (day + 0.5) * DAY_S, from_s + (day + 0.6) * DAY_S, 15e5]
            for day in range(DAYS)
        ]
        history.limits(from_s, *events)
        for at_s in range(from_s, from_s + DAYS * DAY_S, 10):
            span = {"version": 1, "from_s": at_s, "seconds": 10}
            standby = span | {"type": "readings", "simulated": True, "metered": False}
            standby |= {"budget_w": 2000000, "target_w": 2000000, "committed_w": None}
            standby |= {"unmeasured_w": 0, "shortfall_w": 0, "other_w": 500000, "meter_w": None}
            standby |= {"measured_w": [draw.randrange(1400000, 1500000) for _ in range(10)]}
            leader = standby | {
                "committed_w": [draw.randrange(1990000, 2000000) for _ in range(10)]
            }
            jobs = [[f"slurm:{at_s // 3600 + i}", "", 64, True, 1234, 0] for i in range(JOBS)]
            subject = f"wattshed.default.history.live.{at_s // DAY_S}"
            history.peer.publish(subject, standby)
            history.peer.publish(subject, span | {"type": "jobs", "part": 0, "jobs": jobs})
            is_last_of_day = (at_s + 10) % DAY_S == 0
            (history.ask if is_last_of_day else history.peer.publish)(subject, leader)

    def test_history(self) -> None:
        broker, from_s = Broker(self), 1780272000
        self.store_month(MadeUpHistory(self, broker), from_s)
        stored = sum(file.stat().st_size for file in (self.folder / "store").rglob("*.blk"))
        print(f"{DAYS} made-up days of history take {stored / DAYS / 1e6:.1f} MB each (measured).")
        for name, *period in (
            ("One event", "--event=last"),
            ("All", f"--from={from_s}", f"--to={from_s + DAYS * DAY_S}"),
        ):
            began_s = time.monotonic()
            report = self.start(
                WATTSHED, "fleet", "report", "--nats", broker.url, "--json", *period
            )
            text = report.stdout.read(1)  # the rest overfills the pipe, which keeps it alive
            taken_s, memory_mb = time.monotonic() - began_s, peak_mb(report.pid)
            used_s = cpu_s(report.pid)
            self.assertEqual(json.loads(text + report.stdout.read())["verdict"], "met")
            print(f"{name}: {taken_s:.2f} s, of which {used_s:.2f} s of CPU; {memory_mb:.0f} MB")


if __name__ == "__main__":
    unittest.main(verbosity=0)
