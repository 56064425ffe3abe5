"""Starts a real Prometheus on loopback."""

import json
import os
from pathlib import Path


def listening_port(pid):
    """Prometheus does not say which port it was given."""
    held = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        held.add(os.path.basename(os.path.realpath(descriptor)))
    for row in map(str.split, Path("/proc/net/tcp").read_text().splitlines()[1:]):
        if row[3] == "0A" and f"socket:[{row[9]}]" in held:
            return int(row[1].partition(":")[2], 16)
    return None


def start_prometheus(case, target, *rule_files):
    """Returns the process and its URL."""
    settings = {
        "global": {"scrape_interval": "500ms"},
        "rule_files": list(map(str, rule_files)),
        "scrape_configs": [{"job_name": "wattshed", "static_configs": [{"targets": [target]}]}],
    }
    (case.folder / "prometheus.yml").write_text(json.dumps(settings))
    server = case.start(
        *("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"),
        *("--web.listen-address=127.0.0.1:0", "--log.level=error"),
    )
    case.wait_until("it listens", lambda: listening_port(server.pid))
    return server, f"http://127.0.0.1:{listening_port(server.pid)}"
