"""The wheel, also in a root that has glibc 2.28 and nothing else."""

import os
import re
from pathlib import Path

from cli.harness import ROOT
from cli.openadr_server import Server, event
from cli.site import Broker
from cli.terminal import Terminal

from .installed import EXAMPLE_SOURCE, FIND_SIMULATOR, PATH, STEPS, Installed

OLD_SYSTEM = ROOT / "build-wheel/kit/sysroot"
BUNDLED = "curl expat inih jansson kissfft libevent nats ncurses openssl zlib"


class Wheel(Installed):
    def setUp(self):
        super().setUp()
        (wheel,) = ROOT.glob("dist/*-py3-none-manylinux_2_28_x86_64.whl")
        self.bin = self.make_venv()
        self.pip_install(self.bin, "--no-index", wheel)
        (self.packages,) = self.folder.glob("venv/lib/*/site-packages")
        self.native = self.packages / "wattshed/_native"

    def old_system(self, *mounts):
        glibc = ("--ro-bind", OLD_SYSTEM / "lib64", "/lib64", "--tmpfs", "/tmp")
        return self.sandbox(*mounts, root=glibc, path=self.native)

    def test_it_carries_all_that_it_needs(self):
        files = [*self.native.rglob("*.so*"), *self.native.glob("wattshed*")]
        files += self.packages.glob("wattshed.libs/*")
        self.assertIn(self.native / "libwattshed-tracer.so", files)
        versions = re.findall(r"GLIBC_2\.(\d+)", self.call("readelf", "-V", *files).stdout)
        self.assertLessEqual(max(map(int, versions)), 28)
        self.assert_library_keeps_to_itself(self.native / "libwattshed.so.1")
        self.assert_has_manuals(self.folder / "venv/share")
        licences = self.packages.glob("wattshed-*.dist-info/licenses/bundled/*")
        self.assertEqual({file.stem for file in licences}, set(BUNDLED.split()))

    def test_jobs_save_energy(self):
        self.call(
            *("cc", f"--sysroot={OLD_SYSTEM}", f"-B{OLD_SYSTEM}/usr/lib64", "-o", "job"),
            *(EXAMPLE_SOURCE, FIND_SIMULATOR, f"-I{ROOT}/include", f"-Wl,-rpath,{self.native}"),
            *(self.native / "libwattshed.so.1", self.native / "sim/libcuda.so.1"),
        )
        libc = self.call(*self.old_system(), "/lib64/libc.so.6").stdout
        self.assertIn("version 2.28", libc)
        by_pip = self.sandbox(path=f"{self.bin}:{PATH}")
        self.assert_saves(
            self.start_job("c", self.old_system(), "./job", STEPS),
            self.start_python_job(by_pip, "python", "marked_job.py"),
        )

    def test_it_reads_xml_without_the_systems_parser(self):
        (self.folder / "smi.xml").write_text(
            (ROOT / "tests/fixtures/log_smi_xml/version-13.xml").read_text()
        )
        done = self.call(*self.old_system(), "wattshed", "analyze", "smi.xml")
        self.assertIn("2 GPUs used 1.35 kJ", done.stdout)

    def test_top_finds_the_terminals_description_as_debian_and_red_hat_keep_it(self):
        (description, *_) = Path("/usr").glob("[ls]*/terminfo/s/screen")
        for folder in ("/lib", "/usr/share"):
            system = self.old_system("--ro-bind", description, f"{folder}/terminfo/s/screen")
            top = ("wattshed", "simulate", "--no-daemon", "--", "wattshed", "top")
            terminal = Terminal(self, *system, "--setenv", "TERM", "screen", *top, env=os.environ)
            terminal.await_text("4 x Simulated A100", "q quits")

    def test_tls_trusts_the_systems_authorities_and_no_others(self):
        self.call(
            *("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=nats"),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "nats.pem"),
        )
        broker = Broker(self, "tls { cert_file: nats.pem, key_file: key.pem }\n")
        status = ("wattshed", "fleet", "status", "--nats", broker.url.replace("nats:", "tls:"))
        red_hat = ("--ro-bind", self.folder / "nats.pem", "/etc/pki/tls/certs/ca-bundle.crt")

        self.assertIn("TLS failed", self.call(*self.old_system(), *status, status=1).stderr)
        trusting = self.call(*self.old_system(*red_hat), *status, status=1)
        self.assertIn("no coordinator", trusting.stderr)

    def test_https_trusts_the_systems_authorities_and_no_others(self):
        server = Server(self)
        server.events = [event("cut", 2000)]
        (self.folder / "nodes.csv").write_text("node,safe_share,other_load\nn0,400,100\n")
        serve = (
            *("wattshed", "fleet", "serve", "nodes.csv", "--budget", "3kW", "--other-load", "0"),
            *("--nats", Broker(self).url, "--openadr-credentials", "vtn.login"),
            *("--openadr", server.url),
        )
        red_hat = ("--ro-bind", self.folder / "vtn.pem", "/etc/pki/tls/certs/ca-bundle.crt")

        doubting = self.start(*self.old_system(), *serve, "--observe")
        self.assertTrue(any("certificate is not trusted" in line for line in doubting.stderr))
        self.assertEqual(server.requests, [])
        self.start(*self.old_system(*red_hat), *serve, "--observe")
        self.wait_until("it has listed the events twice", lambda: server.count("/events") > 1)
