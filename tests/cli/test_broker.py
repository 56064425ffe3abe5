"""What the commands and the daemon say when NATS refuses them, or their peers are newer."""

from .harness import WATTSHED, WATTSHEDD
from .site import LIFETIME, SAFE_W, Broker, Peer, Site, certify


class Refusals(Site):
    def ask(self, url, *options):
        return self.start(WATTSHED, "fleet", "status", "--nats", url, *options)

    def assert_fails(self, inquiry, reason):
        self.assertIn(reason, inquiry.communicate()[1])
        self.assertEqual(inquiry.returncode, 1)

    def test_tls_is_had_from_the_server_that_was_named_or_not_at_all(self):
        certify(self, "ca")
        signed = ("-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=DNS:another")
        certify(self, "server", *signed)
        plain = Broker(self, jetstream=False)
        misnamed = Broker(
            self, "tls { cert_file: server.pem, key_file: server.key }", jetstream=False
        )
        without_tls = self.ask(plain.url.replace("nats:", "tls:"))
        self.assert_fails(self.ask(misnamed.url, "--tls-ca", "ca.pem"), "TLS failed")
        self.assert_fails(without_tls, "the server does not offer TLS")

    def test_a_subject_that_is_not_permitted_is_said_once(self):
        rights = 'permissions: { publish: { deny: ">" } }'
        broker = Broker(self, f"authorization {{ users: [{{ user: a, password: b, {rights} }}] }}")
        self.build(1, broker.url.replace("//", "//a:b@"))
        self.start_daemon(0)
        self.serve("leader", 700, *LIFETIME)
        self.assert_fails(self.ask(self.url), "NATS has denied access to a subject")
        for name in ("n0", "leader"):
            self.await_log(name, "NATS has denied access to a subject")
            self.assertEqual(self.log(name).count("denied access"), 1)

    def test_a_status_that_is_too_large_says_so(self):
        self.build(0, Broker(self, "max_payload: 400").url)
        (self.folder / "nodes.csv").write_text("node,safe_share,other_load\nn0,400,0\n")
        self.serve("observer", 700, "--observe")
        self.wait_until("it says why", lambda: "max_payload" in self.ask(self.url).communicate()[1])

    def test_messages_of_a_later_version_are_named_and_not_followed(self):
        broker = Broker(self)
        node, asker = (Peer(self, broker, subject) for subject in ("*.*.report.n0", "answers"))
        self.build(1, broker.url)
        self.start_daemon(0)
        report = node.hear()
        grant = {"type": "grant", "revision": 1, "serial": 1, "lifetime_s": 60, "version": 2}
        grant = report | grant | {"gpus": [[400, False]] * 2}
        for _ in range(2):
            node.publish("wattshed.default.grant.n0", grant)
        node.publish(
            "wattshed.default.grant.n0", grant | {"version": 1, "gpus": [[150, False]] * 2}
        )
        self.wait_until("only the last is taken", lambda: node.hear()["gpus"][0][3] == 150)
        self.assertEqual(self.log("n0").count("from a newer coordinator (update wattshedd)"), 1)

        self.serve("observer", 700, "--observe")
        self.wait_until("it answers", self.status)
        node.publish("wattshed.default.report.n0", report | {"version": 2})
        self.await_log("observer", "n0 has a newer wattshedd (update this coordinator)")
        asker.publish("wattshed.default.status", {"version": 2, "type": "status"}, "answers")
        self.assertIn("(update it)", asker.hear()["text"])


PASSWORD = "authorization { user: site, password: secret }\n"
OPEN = "admits clients without credentials"


def beyond_loopback(broker, secret=""):
    """Linux takes 0.0.0.0 to the test's own server on 127.0.0.1, but it is no loopback address."""
    return broker.url.replace("127.0.0.1", f"{secret}0.0.0.0")


class Anonymous(Site):
    def assert_refused(self, name, reason):
        self.assertEqual(self.serve(name, 700).wait(), 2)
        self.assertIn(reason, self.log(name))
        self.assertNotIn("secret", self.log(name))

    def test_an_open_broker_is_used_only_on_the_operators_word(self):
        broker = Broker(self)
        self.build(1, beyond_loopback(broker))
        self.assert_refused("bare", "beyond loopback and has no credentials")
        self.configure(0)
        check = self.call(WATTSHEDD, "--config", "n0.ini", "--check", status=2)
        self.assertIn("allow_anonymous = yes", check.stderr)

        self.url = beyond_loopback(broker, "site:secret@")
        self.assert_refused("unasked", OPEN)
        self.configure(0)
        self.watch()
        self.start_daemon(0)
        self.await_log("n0", OPEN)
        self.wait_until("it holds its safe share", lambda: self.limits_w(0) == SAFE_W)
        self.assertNotRegex(self.log("n0"), "connected|secret")

        self.daemons[0].terminate()
        self.daemons[0].wait()
        self.configure(0, more=f"safe_share = {SAFE_W}\nallow_anonymous = yes")
        self.start_daemon(0)
        self.serve("meant", 700, "--allow-anonymous", "--grant-lifetime", "1s")
        self.wait_until("it is granted the budget", lambda: self.total_w() == 700)

    def test_a_server_that_is_learnt_from_the_cluster_is_used_and_checked(self):
        named, guarded, unguarded = Broker.cluster(self, PASSWORD, PASSWORD, "", jetstream=False)
        for broker in (guarded, unguarded):
            with (self.folder / f"nats{broker.name}.conf").open("a") as settings:
                settings.write(f'client_advertise: "0.0.0.0:{broker.port}"\n')
        guarded.start()
        self.build(1, beyond_loopback(named, "site:secret@"))
        self.await_log("nats0", "Route connection created")
        self.serve("observer", 700, "--observe")
        self.await_log("nats1", "authentication error")

        named.kill()
        self.url = guarded.url.replace("//", "//site:secret@")
        self.wait_until("it answers through the other server", self.status)
        unguarded.start()
        self.await_log("observer", f"0.0.0.0:{unguarded.port} {OPEN}")
