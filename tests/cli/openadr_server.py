"""An OpenADR 3 server on loopback, with TLS, that has as much as a polling client needs."""

import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from .site import certify

CLIENT, SECRET = "site 7", 's3:cr&t+%\\"é'
LIMIT = "IMPORT_CAPACITY_LIMIT"
BASE = "/openadr3"


def made(kind, name, **members):
    dates = dict.fromkeys(("createdDateTime", "modificationDateTime"), "2026-01-01T00:00:00Z")
    return {"id": name, "objectType": kind, **dates, **members}


def in_units(units):
    descriptor = {"objectType": "EVENT_PAYLOAD_DESCRIPTOR", "payloadType": LIMIT, "units": units}
    return {"payloadDescriptors": [descriptor]}


def program(name, units):
    return made("PROGRAM", name, programName=f"The {name}", **in_units(units))


def ven(*targets):
    return made("VEN", "v1", clientID=CLIENT, venName="site", targets=targets)


def resource(*targets):
    names = {"clientID": CLIENT, "resourceName": "hall", "venID": "v1"}
    return made("RESOURCE", "r1", **names, targets=targets)


def event(name, limit, program="p1", **more):
    period = {"start": "2026-01-01T00:00:00Z", "duration": "P9999Y"}
    intervals = [{"id": 0, "payloads": [{"type": LIMIT, "values": [limit]}]}]
    return made(
        "EVENT", name, programID=program, intervalPeriod=period, intervals=intervals, **more
    )


def problem(status, **headers):
    return status, {"title": "Refused", "status": status}, headers


def targets_of(item):
    """In the form of --openadr-target."""
    return {
        target if isinstance(target, str) else f"{target['type']}={target['values'][0]}"
        for target in item.get("targets", ())
    }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        self.form = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fields = dict(parse_qsl(self.form.decode() or url.query))
        status, body, headers = self.server.answer(self, url.path.removeprefix(BASE), fields)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`meddle` sees each request's path and fields first, and may give the answer."""

    def __init__(self, case, version="3.1", name="IP:127.0.0.1"):
        super().__init__(("127.0.0.1", 0), Handler)
        certify(case, "vtn", "-addext", f"subjectAltName={name}")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(case.folder / "vtn.pem", case.folder / "vtn.key")
        self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.url = f"https://127.0.0.1:{self.server_port}{BASE}"
        self.version, self.token_path = version, "/auth/token"
        self.programs, self.events = [program("p1", "W")], []
        self.vens, self.resources = [], []
        self.secret, self.tokens, self.lifetime_s, self.page_size = SECRET, [], 3600, 50
        self.requests, self.ports, self.meddle = [], set(), lambda path, fields: None
        (case.folder / "vtn.login").write_text(f"{CLIENT}:{SECRET}\n", "utf-8")
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        case.addCleanup(self.server_close)
        case.addCleanup(self.shutdown)

    def handle_error(self, *_):
        """A client that is killed, or distrusts the certificate, hangs up."""

    def answer(self, request, path, fields):
        self.requests.append((time.monotonic(), path, fields))
        self.ports.add(request.client_address[1])
        if answer := self.meddle(path, fields):
            return answer
        if path == "/auth/server" and self.version == "3.1":
            return 200, {"tokenURL": self.url + self.token_path}, {}
        if path == self.token_path and request.command == "POST":
            return self.issue(fields)
        lists = {
            "/programs",
            "/events",
            "/vens",
            "/resources" if self.version == "3.1" else "/vens",
        }
        if path not in lists or request.command != "GET":
            return problem(404)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.secret and token not in self.tokens:
            return problem(401 if self.version == "3.1" else 403)
        items = [item for item in getattr(self, path[1:]) if self.shows(item, fields)]
        return 200, items[int(fields["skip"]) :][: min(int(fields["limit"]), self.page_size)], {}

    def issue(self, form):
        given = (form["grant_type"], form["client_id"], form["client_secret"])
        if given != ("client_credentials", CLIENT, self.secret):
            return 400, {"error": "invalid_client", "error_description": f"not {given}"}, {}
        self.tokens.append(f"token-{len(self.requests)}")
        grant = {"access_token": self.tokens[-1], "expires_in": self.lifetime_s}
        return 200, {"token_type": "Bearer", **grant}, {}

    def shows(self, item, query):
        """Version 3.1 hides what has targets from a query that names none."""
        if "clientID" in item:
            return True
        if "programID" in query and item["programID"] != query["programID"]:
            return False
        if self.version == "3.1":
            return (
                query["targets"] in targets_of(item)
                if "targets" in query
                else "targets" not in item
            )
        return "targetType" not in query or "{targetType}={targetValues}".format(
            **query
        ) in targets_of(item)

    def count(self, path):
        """A list counts once, at its first page."""
        return sum(at == path and fields.get("skip", "0") == "0" for _, at, fields in self.requests)
