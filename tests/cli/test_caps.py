"""A daemon in a site, over a real broker. Limits are judged from the simulated GPUs themselves."""

import json
import resource

from .harness import WATTSHED, WATTSHEDD
from .node import PATIENCE_S, Node
from .site import Broker, Peer

SAFE_W = 250


class Coordinator(Peer):
    """Speaks to the broker in a coordinator's place, so that a test chooses the grants."""

    def __init__(self, case, broker):
        super().__init__(case, broker, "wattshed.*.report.*")
        self.serial = 0

    def await_report(self, condition=lambda report: True):
        for _ in range(PATIENCE_S):
            self.latest = self.hear()
            if condition(self.latest):
                return self.latest
        raise AssertionError(f"no report was as expected, and the last was {self.latest}")

    def await_new_incarnation(self):
        known = self.latest["incarnation"]
        return self.await_report(lambda report: report["incarnation"] != known)

    def send(self, limits, revision=5, pause=False, **fields):
        self.serial += 1
        grant = {"version": 1, "type": "grant", "revision": revision, "serial": self.serial}
        grant |= {
            "incarnation": self.latest["incarnation"],
            "sent_s": self.latest["sent_s"],
            "lifetime_s": 600,
        }
        grant |= {"gpus": [[limit, pause] for limit in limits]}
        self.publish("wattshed.default.grant.n1", grant | fields)

    def grant(self, limits, **fields):
        self.send(limits, **fields)
        return self.await_report(lambda report: report["serial"] == self.serial)


def ceilings(report):
    return [gpu[3] for gpu in report["gpus"]]


def stuck(report):
    return [gpu[6] for gpu in report["gpus"]]


class SiteNode(Node):
    def setUp(self):
        super().setUp()
        self.broker = Broker(self)
        self.coordinator = Coordinator(self, self.broker)
        self.state = self.folder / "state"
        self.join(f"safe_share = {4 * SAFE_W + 3}")

    def join(self, more):
        self.configure(f"[site]\nnats = {self.broker.url}\nnode = n1\nstate = {self.state}\n{more}")

    def limits(self):
        return [gpu["limit_w"] for gpu in self.gpus()]

    def await_limits(self, *limits):
        self.wait_until(f"the limits are {limits}", lambda: self.limits() == list(limits))

    def restore(self):
        self.call(WATTSHEDD, "--config", "wattshedd.ini", "--restore", env=self.env)

    def reboot(self):
        for gpu in range(4):
            self.meddle("limit", gpu, 400)
        for path in self.state.iterdir():
            path.write_text(json.dumps(json.loads(path.read_text()) | {"boot_id": "earlier"}))


class Grants(SiteNode):
    def test_an_exercise_takes_a_grant_that_moves_for_no_fault(self):
        self.start_daemon()
        self.coordinator.await_report()
        self.coordinator.grant([400] * 4)
        options = ("--exercise", "--yes", "--gpus=0", "--json")
        exercise = self.start(WATTSHED, "doctor", *options, env=self.env)
        self.wait_until("a clock is locked", self.machine.is_locked)
        self.coordinator.grant([399] * 4)
        printed, said = exercise.communicate(timeout=PATIENCE_S)
        self.assertEqual((exercise.returncode, json.loads(printed)["warnings"]), (0, []), said)

    def test_a_real_coordinators_grants_are_followed_and_expire(self):
        self.start_daemon()
        self.assertEqual(self.limits(), [SAFE_W] * 4)
        self.occupy(0, {})
        (self.folder / "nodes.csv").write_text("node,safe_share,other_load\nn1,1003,0\n")
        leader = self.start(
            *(WATTSHED, "fleet", "serve", "nodes.csv", "--budget", 1600),
            *("--grant-lifetime", "1s", "--nats", self.broker.url),
        )
        self.wait_until("a GPU is raised", lambda: max(self.limits()) > SAFE_W)
        leader.kill()
        self.wait_until("the grant has expired", lambda: max(self.limits()) <= SAFE_W)

    def test_no_kill_restart_reboot_or_stop_lifts_a_gpu_above_its_fallback(self):
        granted, fallbacks = [400, 150, 300, 200], [SAFE_W, 150, SAFE_W, 200]
        self.start_daemon()
        self.assertEqual(ceilings(self.coordinator.await_report()), [SAFE_W] * 4)
        self.coordinator.grant(granted)
        self.coordinator.await_report(lambda report: ceilings(report) == granted)
        self.await_limits(*granted)
        self.restore()
        self.assertEqual(self.limits(), granted)

        self.kill_daemon()
        self.restore()
        self.assertEqual(self.limits(), fallbacks)
        self.reboot()
        self.start_daemon()
        self.assertEqual(self.limits(), fallbacks)
        self.assertEqual(ceilings(self.coordinator.await_new_incarnation()), fallbacks)

        self.coordinator.grant(granted)
        self.await_limits(*granted)
        self.kill_daemon()
        self.start_daemon()
        self.assertEqual(self.limits(), fallbacks)
        self.coordinator.await_new_incarnation()
        self.coordinator.grant(granted)
        self.await_limits(*granted)
        self.stop_daemon(self.daemon)
        self.assertEqual(self.limits(), fallbacks)
        self.coordinator.await_report(lambda report: ceilings(report) == fallbacks)

    def test_a_grant_expires_on_each_gpu_though_another_hangs(self):
        self.start_daemon()
        self.coordinator.await_report()
        self.coordinator.grant([400] * 4)
        self.await_limits(400, 400, 400, 400)
        self.meddle("fault", "nvmlDeviceSetPowerManagementLimit,gpu=2,hang")

        def has_expired():
            self.coordinator.await_report()
            self.coordinator.send([400, 400, 400, 400], lifetime_s=1)
            return self.coordinator.latest["serial"] > 1

        self.wait_until("a short grant is taken", has_expired)
        self.await_limits(SAFE_W, SAFE_W, 400, SAFE_W)
        expected = [SAFE_W, SAFE_W, 400, SAFE_W]
        self.coordinator.await_report(lambda report: ceilings(report) == expected)
        self.kill_daemon()

    def test_a_grant_of_an_older_leader_or_for_another_incarnation_is_refused(self):
        self.start_daemon()
        self.coordinator.await_report()
        self.coordinator.grant([200] * 4)
        self.await_limits(200, 200, 200, 200)
        calls = self.gpus()[0]["setter_calls"]
        self.coordinator.send([400] * 4, revision=4)
        self.coordinator.send([400] * 4, incarnation=1)
        self.coordinator.send([400] * 3)
        self.coordinator.send([400] * 4, gpus="all")
        self.coordinator.grant([200, 200, 200, 210])
        self.await_limits(200, 200, 200, 210)
        self.assertEqual(self.gpus()[0]["setter_calls"], calls)

        self.coordinator.send([300] * 4, revision=6)
        self.coordinator.send([400] * 4, revision=5)
        self.await_limits(300, 300, 300, 300)
        self.coordinator.await_report(lambda report: report["revision"] == 6)
        self.assertEqual(self.coordinator.await_report()["revision"], 6)

    def test_with_a_full_disk_a_cut_is_made_but_not_promised(self):
        self.start_daemon()
        self.coordinator.await_report()
        unlimited = resource.RLIM_INFINITY
        resource.prlimit(self.daemon.pid, resource.RLIMIT_FSIZE, (0, unlimited))
        self.coordinator.grant([150, 300, 300, 300])
        self.await_limits(150, 300, 300, 300)
        report = self.coordinator.await_report(lambda report: stuck(report)[0])
        self.assertEqual(ceilings(report), [SAFE_W, 300, 300, 300])
        self.await_health(503, "GPU 0: it cannot follow its site: cannot write")

        resource.prlimit(self.daemon.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        report = self.coordinator.await_report(lambda report: not any(stuck(report)))
        self.assertEqual(ceilings(report), [150, 300, 300, 300])

    def test_a_lease_works_beneath_the_grant_and_its_job_is_reported(self):
        self.start_daemon()
        self.coordinator.await_report()
        holder = self.lease(1, mhz=0)
        self.assertTrue(holder.reply["in_site"])
        self.assertEqual(holder.ask("limit", limit_w=300), "done")
        self.assertEqual(self.limits(), [SAFE_W] * 4)
        self.coordinator.grant([350] * 4, pause=True)
        self.await_limits(350, 300, 350, 350)

        claims = {"pausable": True, "paused": True, "curve": [[200, 1], [400, 2]]}
        self.assertEqual(holder.ask("claims", run="r7", claims=claims), "done")
        power_cap = [holder.reply[key] for key in ("limit_w", "top_w", "pause")]
        self.assertEqual(power_cap, [350, 400, True])
        report = self.coordinator.await_report(lambda report: "run:" in str(report["jobs"]))
        self.assertRegex(report["jobs"][0]["name"], r"^run:\d+:r7$")
        self.assertEqual(report["jobs"][0]["claims"], claims)
        self.assertEqual([gpu[0] for gpu in report["gpus"]], [0, 1, 0, 0])

        self.coordinator.grant([200] * 4)
        self.await_limits(200, 200, 200, 200)
        shown = self.wattshed("status").stdout
        self.assertRegex(shown, r"Grant  Fallback  Lease\n.* 200 W     200 W  none\n")
        self.assertRegex(shown, r"200 W  user .* limit 300 W")
        self.assertIn("n1 is connected to site default, with a safe share of 1003 W", shown)
        self.assertEqual(self.metric("gpu_granted_watts"), 800)
        self.assertEqual((self.metric("gpu_grant_live"), self.metric("site_connected")), (4, 1))
        self.wattshed("reset")
        self.assertEqual(self.limits(), [200] * 4)
        self.coordinator.await_report(lambda report: not report["jobs"])

    def test_a_node_that_cannot_reach_its_site_says_so_once_and_keeps_trying(self):
        self.join(f"safe_share = {4 * SAFE_W}\ncredentials = {self.folder}/password")
        self.start_daemon()
        self.assertEqual(self.limits(), [SAFE_W] * 4)
        self.wait_until("it says why", lambda: "password: No such file" in self.log.read_text())
        self.assertIn("n1 is cut off from site default", self.wattshed("status").stdout)
        self.assertEqual((self.metric("gpu_grant_live"), self.metric("site_connected")), (0, 0))
        (self.folder / "password").write_text("node:secret\n")
        self.coordinator.await_report()
        self.assertEqual(self.log.read_text().count("cut off"), 1)

        renamed = (WATTSHEDD, "--config", "wattshedd.ini", "--check", "--node")
        self.assertIn("node = n.2\n", self.call(*renamed, "n.2", env=self.env).stdout)
        self.assertIn("cannot name", self.call(*renamed, "n 2", env=self.env, status=2).stderr)

    def test_without_a_safe_share_a_node_only_reports(self):
        self.join("")
        self.meddle("limit", 2, 320)
        self.start_daemon()
        report = self.coordinator.await_report()
        self.assertEqual((report["safe_share_w"], ceilings(report)), (0, [400, 400, 320, 400]))
        self.coordinator.send([200] * 4)
        holder = self.lease(0, mhz=0)
        self.assertEqual(holder.ask("claims", run="r", claims={"paused": True}), "done")
        self.assertEqual(holder.reply["limit_w"], 0)
        self.assertEqual(self.coordinator.await_report(lambda report: report["jobs"])["serial"], 0)
        self.assertIn("and only reports", self.wattshed("status").stdout)
        self.assertIsNone(self.metric("gpu_granted_watts"))
        self.stop_daemon(self.daemon)
        self.restore()
        self.assertEqual([gpu["setter_calls"] for gpu in self.gpus()], [0] * 4)
        self.assertFalse(self.state.exists())
