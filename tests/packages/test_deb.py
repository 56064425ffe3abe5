"""The .deb, which dpkg installs into an overlay of this system that only the test sees."""

from pathlib import Path

from cli.harness import ROOT
from cli.node import Node, needs_root

from .installed import EXAMPLE_SOURCE, FIND_SIMULATOR, FRAMEWORKS, HIDDEN, STEPS, Installed

# A mount namespace, which lasts until its input ends.
OVERLAY = """
mount -t tmpfs tmpfs layers && cd layers && mkdir upper work root &&
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root && echo ready && exec cat
"""

# It agrees to everything, and notes what it is told.
SYSTEMCTL = '#!/bin/sh\necho "$*" >>/run/systemctl.log\n'


@needs_root
class Deb(Installed, Node):
    def setUp(self):
        super().setUp()
        (self.folder / "layers").mkdir()
        holder = self.start("unshare", "--mount", "--propagation", "private", "sh", "-c", OVERLAY)
        self.assertEqual(holder.stdout.readline(), "ready\n")
        self.enter = ("nsenter", "--mount", "--target", holder.pid)
        self.root = Path(f"/proc/{holder.pid}/root{self.folder}/layers/root")

        (self.root / "run/systemd/system").mkdir(parents=True, exist_ok=True)
        (self.root / "usr/sbin/policy-rc.d").unlink(missing_ok=True)
        for excluding_manuals in self.root.glob("etc/dpkg/dpkg.cfg.d/*"):
            excluding_manuals.unlink()
        (self.root / "usr/bin/systemctl").write_text(SYSTEMCTL)
        (self.root / "usr/bin/systemctl").chmod(0o755)

        (package,) = ROOT.glob("dist/*.deb")
        (self.folder / "wattshed.deb").write_bytes(package.read_bytes())
        self.in_system("dpkg", "--install", "wattshed.deb")

    def system(self, *mounts):
        root = ("--bind", self.folder / "layers/root", "/", *HIDDEN)
        return (*self.enter, *self.sandbox(*mounts, root=root))

    def in_system(self, *command, **options):
        return self.call(*self.system(), *command, **options).stdout

    def orders_to_systemd(self):
        log = self.root / "run/systemctl.log"
        words = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return set(words) & {"enable", "preset", "start", "restart", "try-restart", "stop"}

    def test_a_c_job_and_pytorch_in_any_environment_save_energy(self):
        sources = self.system("--ro-bind", ROOT, ROOT)
        cuda = "/usr/lib/wattshed/sim/libcuda.so.1"
        self.call(*sources, "cc", "-o", "job", EXAMPLE_SOURCE, FIND_SIMULATOR, "-lwattshed", cuda)

        python = self.make_venv() / "python"
        (packages,) = self.folder.glob("venv/lib/*/site-packages")
        for package in FRAMEWORKS.glob("lib/*/site-packages/*"):
            if not package.name.startswith("wattshed"):
                (packages / package.name).symlink_to(package)
        with_torch = self.system("--ro-bind", FRAMEWORKS, FRAMEWORKS)

        self.assert_saves(
            self.start_job("c", self.system(), "./job", STEPS),
            self.start_python_job(with_torch, python, "hooked_job.py"),
        )
        self.in_system("dpkg", "--purge", "wattshed")
        self.assertEqual([*self.root.glob("usr/*/wattshed*"), *self.root.glob("etc/watts*")], [])

    def test_an_operator_installs_upgrades_and_removes_it(self):
        self.check_that_nothing_is_started()
        self.check_that_an_upgrade_keeps_the_settings()
        self.check_that_it_goes_only_once_its_gpus_are_restored()

    def check_that_nothing_is_started(self):
        self.assertEqual(self.orders_to_systemd(), set())
        self.assertEqual(list(self.root.glob("etc/systemd/system/*/wattshedd.service")), [])
        self.assertRegex(self.in_system("getent", "group", "wattshed"), r":\n")
        self.assertNotIn("/wattshed/", self.in_system("ldconfig", "--print-cache"))
        self.assert_has_manuals(self.root / "usr/share")
        depends = self.call("dpkg-deb", "--field", "wattshed.deb", "Depends").stdout
        self.assertIn("libnats", depends)
        self.assertIn("libcurl4", depends)  # which is loaded, and so not found by dh_shlibdeps
        self.assertNotRegex(depends, "-dev|cuda|nvidia")

    def check_that_an_upgrade_keeps_the_settings(self):
        with (self.root / "etc/wattshed/wattshedd.ini").open("a") as settings:
            settings.write("min_core_clock = 930 MHz\n")
        self.in_system("dpkg", "--install", "wattshed.deb")
        self.assertEqual(self.orders_to_systemd(), {"try-restart"})
        self.assertIn("min_core_clock = 930 MHz", self.in_system("wattshedd", "--check"))

    def check_that_it_goes_only_once_its_gpus_are_restored(self):
        self.start_daemon()
        self.lease(0)
        self.kill_daemon()
        (self.root / "run/wattshed").mkdir(exist_ok=True)
        runtime = self.machine.runtime
        remove = (
            *self.system("--bind", runtime, "/run/wattshed"),
            *("env", "WATTSHED_SIMULATION=/run/wattshed/gpus"),
            *("LD_LIBRARY_PATH=/usr/lib/wattshed/sim", "dpkg", "--remove", "wattshed"),
        )

        self.meddle("fault", "nvmlDeviceResetGpuLockedClocks,gpu=0")
        self.assertIn("stays installed", self.call(*remove, status=1).stderr)
        self.assertTrue((self.root / "usr/lib/wattshed/wattshedd").exists())
        self.meddle("mend")
        self.call(*remove)
        self.assertEqual(self.settings(0), (0, 400))
        self.assertIn("stop", self.orders_to_systemd())
        self.assertFalse((self.root / "usr/lib/wattshed").exists())
