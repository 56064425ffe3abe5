"""The cross-compiled programs, installed and run under QEMU."""

import shutil

from cli.harness import ROOT

from .installed import STEPS, Installed

CROSS_BUILD = ROOT / "build-aarch64"
QEMU = ("qemu-aarch64", "-L", CROSS_BUILD / "root")


class Aarch64(Installed):
    def test_a_job_saves_energy(self):
        self.call("cmake", "--install", CROSS_BUILD, "--prefix", self.folder)
        self.assert_has_manuals(self.folder / "share")
        shutil.copy(CROSS_BUILD / "example-pipeline", self.folder)

        # Without binfmt_misc, which is the whole machine's, every program needs QEMU named.
        daemon = self.folder / "lib/wattshed/wattshedd"
        daemon.rename(self.folder / "wattshedd")
        daemon.write_text(f'#!/bin/sh\nexec {" ".join(map(str, QEMU))} ./wattshedd "$@"\n')
        daemon.chmod(0o755)

        sandbox = self.sandbox("--ro-bind", QEMU[-1], QEMU[-1])
        sandbox += ("--setenv", "LD_LIBRARY_PATH", self.folder / "lib")
        job = (*QEMU, "./example-pipeline", STEPS)
        self.assert_saves(self.start_job("c", sandbox, *job, wattshed=(*QEMU, "bin/wattshed")))
