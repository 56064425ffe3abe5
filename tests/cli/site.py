"""A live site on loopback: a real nats-server, coordinators, and daemons on simulated machines."""

import bisect
import json
import queue
import socket
import threading
from contextlib import suppress

from .harness import BUILD, EXAMPLE, FOR_EVER, WATTSHED, WATTSHEDD, Case, Machine

NATS_SERVER = "/usr/sbin/nats-server"
GPUS = 2
SAFE_W, OTHER_W = 2 * 200, 100
LIFETIME = ("--grant-lifetime", "2s")


def certify(case, name, *options):
    key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
    files = ("-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}")
    case.call("openssl", "req", "-x509", *key, *files, *options)


class Broker:
    def __init__(self, case, settings="", jetstream=True, name="", started=True):
        self.case, self.port, self.name = case, case.reserve_port(), name
        store = f"jetstream {{ store_dir: store{name} }}" if jetstream else ""
        (case.folder / f"nats{name}.conf").write_text(f"{store}\n{settings}")
        self.url = f"nats://127.0.0.1:{self.port}"
        if started:
            self.start()

    @classmethod
    def cluster(cls, case, *settings, jetstream=True):
        """A server for each of the settings, of which only the first is started."""
        addresses = [f"127.0.0.1:{case.reserve_port()}" for _ in settings]
        routes = ", ".join(f'"nats://{address}"' for address in addresses)
        return [
            cls(
                case,
                f'server_name: s{i}\ncluster {{ name: c, listen: "{addresses[i]}", '
                f"routes: [{routes}] }}\n{own}",
                jetstream,
                name=i,
                started=i == 0,
            )
            for i, own in enumerate(settings)
        ]

    def start(self):
        files = ("-c", f"nats{self.name}.conf", "-l", f"nats{self.name}.log")
        options = ("-a", "127.0.0.1", "-p", self.port, "--ports_file_dir", ".")
        self.process = self.case.start(NATS_SERVER, *files, *options)
        ports = self.case.folder / f"nats-server_{self.process.pid}.ports"
        self.case.wait_until("NATS listens", lambda: ports.exists() and ports.stat().st_size)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Peer:
    """A client of the broker, which subscribes to one subject and publishes what a test asks."""

    def __init__(self, case, broker, subject):
        self.socket = socket.create_connection(("127.0.0.1", broker.port))
        self.heard = queue.Queue()
        self.socket.sendall(f'CONNECT {{"verbose":false}}\r\nSUB {subject} 1\r\nPING\r\n'.encode())
        listener = threading.Thread(target=self._listen)
        listener.start()
        case.addCleanup(self.socket.close)
        case.addCleanup(listener.join)
        case.addCleanup(self.socket.shutdown, socket.SHUT_RDWR)
        self.hear()  # the answer to the ping, which follows the subscription

    def _listen(self):
        with self.socket.makefile() as lines, suppress(OSError):
            for line in lines:
                if line.startswith("PING"):
                    self.socket.sendall(b"PONG\r\n")
                elif line.startswith("PONG"):
                    self.heard.put((None, None))
                elif line.startswith("MSG"):
                    self.heard.put((line.split()[-2], json.loads(next(lines))))

    def hear(self):
        """The next message. If it is a request, `reply_to` becomes the subject for its answer."""
        self.reply_to, message = self.heard.get(timeout=60)
        return message

    def publish(self, subject, message, reply_to=""):
        text = json.dumps(message, separators=(",", ":"))
        self.socket.sendall(f"PUB {subject} {reply_to} {len(text)}\r\n{text}\r\n".encode())

    def ask(self, subject, message):
        """For a peer that subscribes to "answers". It is empty if none comes soon, so ask again."""
        self.publish(subject, message, "answers")
        with suppress(queue.Empty):
            return self.heard.get(timeout=0.5)[1]
        return {}


class Proxy:
    """A route to the broker that can be cut. It then drops everything, as a dead switch does."""

    def __init__(self, case, port):
        self.port, self.connected, self.ends = port, True, []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"nats://127.0.0.1:{self.listener.getsockname()[1]}"
        case.addCleanup(self._close, self.ends)
        case.addCleanup(self._close, [self.listener])
        threading.Thread(target=self._accept, daemon=True).start()

    def reconnect(self):
        self._close(self.ends)
        self.connected = True

    @staticmethod
    def _close(sockets):
        while sockets:
            with sockets.pop() as end, suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self.listener.accept()[0], socket.socket()
                self.ends += [near, far]
                far.connect_ex(("127.0.0.1", self.port))
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._forward, args=pair, daemon=True).start()

    def _forward(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if self.connected:
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Site(Case):
    """Node i is called ni. Each program's messages go to a file, which no pipe can hold up."""

    def logged(self, name, *command, **options):
        return self.start("sh", "-c", f'exec "$@" 2>>{name}.log', "sh", *command, **options)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def await_log(self, name, words):
        path = self.folder / f"{name}.log"
        self.wait_until(f"{name} says {words}", lambda: path.exists() and words in self.log(name))

    def build(self, nodes, url):
        self.url, self.daemons, self.options = url, {}, ()
        self.machines = [
            Machine(self, "--no-daemon", "--gpus", GPUS, "--seed", 1 + i) for i in range(nodes)
        ]
        rows = "".join(f"n{i},{SAFE_W},{OTHER_W}\n" for i in range(nodes))
        (self.folder / "nodes.csv").write_text(f"node,safe_share,other_load\n{rows}")
        self.announce("")

    def configure(self, node, url=None, more=f"safe_share = {SAFE_W}", interval="200ms"):
        path = self.folder / f"n{node}.ini"
        path.write_text(
            f"[metrics]\nlisten = off\ninterval = {interval}\n"
            f"[site]\nnats = {url or self.url}\nnode = n{node}\n"
            f"state = {self.folder}/state{node}\n{more}\n"
        )
        path.chmod(0o644)

    def start_daemon(self, node):
        if not (self.folder / f"n{node}.ini").exists():
            self.configure(node)
        command = (WATTSHEDD, "--config", f"n{node}.ini")
        self.daemons[node] = self.logged(f"n{node}", *command, env=self.machines[node].env)

    def load(self, node):
        return self.start(EXAMPLE, FOR_EVER, 16, env=self.machines[node].env)

    def serve(self, name, budget_w, *options):
        site = ("nodes.csv", "--budget", budget_w, "--nats", self.url, "--events", "events.csv")
        return self.logged(name, WATTSHED, "fleet", "serve", *site, *self.options, *options)

    def announce(self, rows):
        (self.folder / "draft").write_text(f"start,end,limit\n{rows}")
        (self.folder / "draft").rename(self.folder / "events.csv")

    def status(self):
        """Empty while no coordinator answers."""
        command = (WATTSHED, "fleet", "status", "--nats", self.url, *self.options, "--json")
        return json.loads(self.start(*command).communicate()[0] or "{}")

    def troubles(self):
        return {row["node"]: row for row in self.status().get("troubles", [{"node": None}])}

    def report(self, *options):
        command = (WATTSHED, "fleet", "report", "--nats", self.url, *self.options, *options)
        return json.loads(self.call(*command, "--json").stdout)

    def follow(self, program):
        """A list that gains each line which a watcher of the machines prints."""
        worlds = (machine.env["WATTSHED_SIMULATION"] for machine in self.machines)
        watcher = self.start(BUILD / "tests" / program, *worlds)
        lines = [json.loads(watcher.stdout.readline())]

        def read():
            with suppress(ValueError):
                for line in watcher.stdout:
                    lines.append(json.loads(line))

        threading.Thread(target=read, daemon=True).start()
        return lines

    def watch(self):
        """From now on `moments` gets the time and each machine's limits, whenever those change."""
        self.moments = self.follow("watch-limits")

    def watch_energy(self):
        """From now on `energy_j` knows what the simulated GPUs have really used."""
        self.totals = self.follow("watch-energy")

    def energy_j(self, from_s, to_s):
        def total_j(at_s):
            after = bisect.bisect(self.totals, [at_s])
            (before_s, before_j), (after_s, after_j) = self.totals[after - 1 : after + 1]
            return before_j + (after_j - before_j) * (at_s - before_s) / (after_s - before_s)

        return total_j(to_s) - total_j(from_s)

    def limits_w(self, node):
        return self.moments[-1][1 + node]

    def total_w(self, moment=None):
        return sum((moment or self.moments[-1])[1:]) + len(self.machines) * OTHER_W


class MadeUpHistory:
    """Stores records as coordinators would, for a site with a budget of 1 kW."""

    STREAM = "wattshed-default-history"

    def __init__(self, case, broker):
        self.peer = Peer(case, broker, "answers")
        stream = {"name": self.STREAM, "subjects": ["wattshed.default.history.>"]}
        self.ask(f"$JS.API.STREAM.CREATE.{self.STREAM}", stream)

    def ask(self, subject, message):
        self.peer.publish(subject, message, "answers")
        answer = self.peer.hear()
        assert "error" not in answer, answer

    def store(self, last, record, kind="live"):
        self.ask(f"wattshed.default.history.{kind}.{last}", {"version": 1} | record)

    def limits(self, at_s, *limits, **options):
        record = {"type": "limits", "at_s": at_s, "certain": True, "limits": limits}
        self.store("limits", record, **options)

    def readings(self, from_s, seconds, measured_w, kind="live", **columns):
        record = {"type": "readings", "from_s": from_s, "seconds": seconds, "other_w": 100}
        record |= dict.fromkeys(("budget_w", "target_w", "committed_w"), 1000)
        record |= {"measured_w": measured_w, "unmeasured_w": 0, "shortfall_w": 0}
        self.store(from_s // 86400, record | columns, kind)

    def jobs(self, from_s, seconds, *jobs):
        record = {"type": "jobs", "from_s": from_s, "seconds": seconds, "part": 0, "jobs": jobs}
        self.store(from_s // 86400, record)
