"""`fleet serve --openadr`, against a server on loopback."""

import threading

from .harness import WATTSHED
from .openadr_server import CLIENT, SECRET, Server, event, in_units, problem, program, resource, ven
from .site import LIFETIME, Broker, Peer, Site

BUDGET_W = 3000
LOGIN = ("--openadr-credentials", "vtn.login")
TRUST = ("--openadr-ca", "vtn.pem")


class OpenADR(Site):
    def prepare(self, **options):
        self.broker = Broker(self)
        self.url, self.options = self.broker.url, ()
        (self.folder / "nodes.csv").write_text("node,safe_share,other_load\nn0,400,100\n")
        self.announce("")
        self.peer = Peer(self, self.broker, "answers")
        self.server = Server(self, **options)
        return self.server

    def follow(self, *options, name="first", access=(*LOGIN, *TRUST)):
        asking = ("--openadr", self.server.url, "--openadr-poll", "0.2s", *access)
        return self.serve(name, BUDGET_W, "--other-load", 0, *LIFETIME, *asking, *options)

    def ask(self):
        """Like status(), without a process for each question."""
        answers = [{}]

        def answered():
            answers[0] = self.peer.ask("wattshed.default.status", {"version": 1, "type": "status"})
            return answers[0]

        self.wait_until("a coordinator answers", answered)
        return answers[0]["result"]

    def await_target(self, target_w):
        self.wait_until(f"the target is {target_w}", lambda: self.ask()["target_w"] == target_w)

    def await_warning(self, words):
        self.wait_until(f"status says {words}", lambda: words in str(self.ask()["warnings"]))

    def assert_target_holds(self, target_w, listings=3, path="/events"):
        until = self.server.count(path) + listings

        def held():
            self.assertEqual(self.ask()["target_w"], target_w)
            return self.server.count(path) >= until

        self.wait_until("the server has been asked again", held)

    def test_every_page_is_followed_in_its_programs_units_and_deletion_cancels(self):
        server = self.prepare()
        server.token_path, server.page_size = "/elsewhere", 20
        server.programs.append(program("p2", "MW"))
        server.events = [event(f"e{i}", 2900) for i in range(45)]
        server.events += [event("own", 2.5, "p2", **in_units("KW")), event("last", 0.002, "p2")]
        self.follow()
        for target_w in (2000, 2500, 2900):
            self.await_target(target_w)
            server.events.pop()
        server.events = []
        self.await_target(BUDGET_W)
        self.assertEqual(self.status()["warnings"], [])
        self.assertEqual((len(server.tokens), len(server.ports)), (1, 1))

    def test_an_event_that_a_deletion_hides_between_pages_is_not_lifted(self):
        server = self.prepare()
        server.page_size = 2
        server.events = [event("a", 2900), event("b", 2900), event("cut", 2000)]
        self.follow()
        self.await_target(2000)

        def shift(path, fields):
            if path == "/events" and fields["skip"] == "0" and len(server.events) == 2:
                server.events.insert(0, event(f"e{len(server.requests)}", 2900))
            if path == "/events" and fields["skip"] == "2" and len(server.events) == 3:
                del server.events[0]

        server.meddle = shift
        self.await_warning("no two listings agree")
        self.assert_target_holds(2000)

    def test_known_events_stand_whatever_the_server_answers(self):
        server = self.prepare()
        server.events = [event("cut", 2000)]
        self.follow("--openadr-poll", "0.1s")
        self.await_target(2000)
        server.events = []
        for answer, words in (
            (problem(500), "HTTP 500 for its events"),
            ((200, b"<html>Back soon</html>", {}), "not with a list"),
            ((302, [], {"Location": server.url + "/programs"}), "HTTP 302"),
            ((200, b"[" + b" " * (8 << 20) + b"]", {}), "over 8 MiB"),
            ((200, [event("same", 2900)], {}), "pages overlap"),
            ((200, ["nonsense"], {}), "without an ID"),
        ):
            server.meddle = lambda path, _, answer=answer: path == "/events" and answer
            self.await_warning(words)
            self.assertEqual(self.ask()["target_w"], 2000)

        server.events = [event("lower", 1500)]
        server.meddle = lambda _, fields: fields.get("skip") == "1" and problem(500)
        self.await_target(1500)
        server.events, server.meddle = [], lambda *_: None
        self.await_target(BUDGET_W)
        self.assertEqual(self.ask()["warnings"], [])

    def test_events_outlast_their_leader_while_the_server_is_silent(self):
        server = self.prepare()
        server.events = [event("cut", 2000)]
        first = self.follow()
        self.await_target(2000)
        self.assert_target_holds(2000)

        answers = threading.Event()
        self.addCleanup(answers.set)
        server.meddle = lambda *_: answers.wait() and None
        server.events = []
        first.kill()
        self.follow(name="second")
        self.await_log("second", "leading")
        self.assertEqual(self.ask()["target_w"], 2000)
        self.announce("now,,1500\n")
        self.await_target(1500)
        self.announce("now,,2500\n")
        self.await_target(2000)
        answers.set()
        self.await_target(2500)

    def check_renewal(self, version):
        server = self.prepare(version=version)
        self.follow("--openadr-scope", "read all")
        self.assert_target_holds(BUDGET_W)
        server.lifetime_s, server.tokens = 1, []  # so the first is refused, and the others expire
        self.wait_until("tokens are renewed", lambda: len(server.tokens) > 2)
        self.assertNotIn("OpenADR", self.log("first"))
        forms = [fields for _, path, fields in server.requests if path == "/auth/token"]
        self.assertEqual({form["scope"] for form in forms}, {"read all"})

    def test_tokens_of_version_3_1_are_renewed(self):
        self.check_renewal("3.1")

    def test_tokens_of_version_3_0_are_renewed(self):
        self.check_renewal("3.0")

    def test_a_secret_is_never_shown_and_may_be_changed_as_it_runs(self):
        server = self.prepare()
        server.secret, server.events = "another", [event("cut", 2000)]
        self.follow()
        self.await_warning("cannot get a token: the server answers HTTP 400, invalid_client")
        (self.folder / "vtn.login").write_text(f"{CLIENT}:another\r\n", "utf-16")
        self.await_target(2000)
        for secret in (SECRET[:5], "another", *server.tokens):
            self.assertNotIn(secret, self.log("first"))

    def test_failures_slow_the_polling_and_retry_after_is_obeyed(self):
        server = self.prepare()
        server.secret = None
        server.meddle = lambda *_: problem(429, Retry_After=2 * (len(server.requests) == 1))
        self.follow(access=TRUST)
        self.wait_until("it has asked four times", lambda: len(server.requests) >= 4)
        times = [request[0] for request in server.requests]
        for i, least_s in enumerate((2, 0.4, 0.8)):
            self.assertGreaterEqual(times[i + 1] - times[i], least_s)

    def check_choice(self, version, option, ours, theirs):
        server = self.prepare(version=version)
        server.programs.append(program("p2", "W"))
        server.events = [
            event("theirs", 1000, targets=[theirs]),
            event("other", 1100, "p2"),
            event("everyones", 2500),
            event("ours", 2000, targets=[ours]),
        ]
        self.follow("--openadr-program", "The p1", "--openadr-target", option)
        self.await_target(2000)
        server.events.pop()
        self.await_target(2500)
        self.assertEqual(self.ask()["warnings"], [])
        del server.programs[0]
        self.await_warning('shows no program "The p1"')

    def test_only_the_chosen_program_and_targets_of_version_3_1_are_followed(self):
        self.check_choice("3.1", "hall", "hall", "shop")

    def test_only_the_chosen_program_and_targets_of_version_3_0_are_followed(self):
        ours, theirs = ({"type": kind, "values": ["hall"]} for kind in ("GROUP", "VEN_NAME"))
        self.check_choice("3.0", "GROUP=hall", ours, theirs)

    def test_the_targets_that_the_server_grants_are_followed_by_default(self):
        server = self.prepare()
        server.vens, server.resources = [ven("site=7")], [resource("hall", "site=7")]
        server.events = [event("a", 2500, targets=["site=7"]), event("b", 2000, targets=["hall"])]
        first = self.follow()
        self.await_target(2000)
        self.assertEqual(self.ask()["warnings"], [])
        server.meddle = lambda path, _: path == "/resources" and problem(403)
        self.await_warning("fails to give this site's targets")
        self.assertEqual(self.ask()["target_w"], 2000)
        first.kill()
        self.follow(name="second")
        self.await_log("second", "fails to give this site's targets")
        self.assert_target_holds(2000)
        server.resources, server.meddle = [], lambda *_: None
        self.await_target(2500)
        self.assertEqual(len(server.tokens), 2)

    def test_without_its_program_an_event_is_followed_only_if_it_has_units(self):
        server = self.prepare()
        server.events = [event("bare", 1), event("own", 2, **in_units("KW"))]
        server.meddle = lambda path, _: path in ("/vens", "/programs") and problem(403)
        self.follow()
        self.await_warning("event bare cannot be read: it has no units")
        self.await_target(2000)
        server.events = []
        self.await_target(BUDGET_W)

    def test_nothing_is_sent_to_a_server_that_is_not_verified(self):
        server = self.prepare(name="DNS:another.invalid")
        self.follow("--observe", name="unknown", access=LOGIN)
        self.follow("--observe", name="misnamed")
        self.await_log("unknown", "certificate is not trusted")
        self.await_log("misnamed", "certificate is not trusted")
        self.assertEqual(server.requests, [])

    def test_the_secret_goes_to_no_endpoint_that_is_doubtful(self):
        server = self.prepare()
        server.meddle = lambda *_: problem(500)
        self.follow()
        self.await_warning("cannot get a token: the server answers HTTP 500")
        server.meddle = lambda *_: (200, {"tokenURL": server.url.replace("https", "http")}, {})
        self.await_warning("names an endpoint that is not encrypted")
        self.assertEqual(server.count("/auth/token"), 0)

    def test_bad_options_are_refused_at_once(self):
        url = self.prepare().url
        (self.folder / "bare").write_text("hunter2\n")
        (self.folder / "json").write_text('{"client_secret": "hunter2"}\n')
        plain = url.replace("https://127.0.0.1", "http://0.0.0.0")
        whole = ("--other-load", 0, "--openadr")
        for options, words in (
            (("--openadr", url), "write --other-load"),
            (LOGIN, "--openadr is missing"),
            ((*whole, plain), "--openadr is not encrypted"),
            ((*whole, url.replace("https", "ftp")), "not a web address"),
            ((*whole, url.replace("//", "//me:hunter2@")), "put those in the credentials file"),
            ((*whole, url, *LOGIN, "--openadr-token-url", plain), "not encrypted"),
            ((*whole, url, "--openadr-credentials", "bare"), "CLIENT_ID:SECRET"),
            ((*whole, url, "--openadr-credentials", "json"), "CLIENT_ID:SECRET"),
            ((*whole, url, "--openadr-ca", "absent"), "cannot read absent"),
            ((*whole, url, "--openadr-poll", "0"), "--openadr-poll"),
        ):
            site = ("nodes.csv", "--budget", BUDGET_W, "--nats", self.url, "--duration", "1s")
            said = self.call(WATTSHED, "fleet", "serve", *site, *options, status=2).stderr
            self.assertIn(words, said)
            self.assertNotIn("hunter2", said)
