"""Runs `make test-gpu`'s program on simulated GPUs, and on a machine that shows it none."""

import json
import os
import socket
import sys
import tarfile
from pathlib import Path

from cli.harness import ROOT, WATTSHED, Case
from gpu.machine import unpack_wheel

TESTED = Path(os.environ.get("WATTSHED_TESTED", WATTSHED))
NO_GPU = "There is no NVIDIA GPU here, so the GPU tests are skipped.\n"
PYTORCH_CHECKS = "pytorch eager cost side-stream graph ddp fsdp compile tracer"


class Simulated(Case):
    def simulate(self, options, *arguments, python=(sys.executable,), status=0):
        """No daemon is running, so a `run` that would change a GPU would have to start one."""
        is_wheel = TESTED.suffix == ".whl"
        wattshed = unpack_wheel(TESTED, self.folder / "wheel") if is_wheel else TESTED
        self.has_tracer = wattshed.with_name("libwattshed-tracer.so").exists()
        machine = (wattshed, "simulate", "--no-daemon", "--totals", "totals.json", *options.split())
        tests = (*python, ROOT / "tests/gpu", "--wattshed", TESTED, *arguments)
        # Its report goes to standard error too, so that a failure shows it.
        both = ("bash", "-o", "pipefail", "-c", '"$@" | tee >(cat >&2)', "bash")
        return self.call(*both, *machine, "--", *tests, status=status, timeout=1800).stdout

    def read_archive(self):
        [path] = self.folder.glob("wattshed-gpu-*.tar.gz")
        with tarfile.open(path) as archive:
            self.assertEqual({(each.uid, each.uname) for each in archive}, {(0, "")})
            return {
                each.name.partition("/")[2]: archive.extractfile(each).read().decode()
                for each in archive
            }

    def checks_by_verdict(self):
        by_verdict = {"passed": {}, "skipped": {}, "FAILED": {}}
        for check in json.loads(self.read_archive()["results.json"])["checks"]:
            by_verdict[check["verdict"]][check["name"]] = check["text"]
        return by_verdict.values()

    def test_every_check_passes_and_none_changes_or_waits_for_a_gpu(self):
        print(self.simulate("--gpus 2"))
        passed, skipped, _ = self.checks_by_verdict()
        self.assertEqual(
            list(skipped), ["bound", "side-stream"] + ["tracer"] * (not self.has_tracer)
        )
        self.assertIn("on 2 ranks", passed["fsdp"])
        for gpu in json.loads((self.folder / "totals.json").read_text())["by_gpu"]:
            self.assertGreater(gpu["busy_s"], 0)
            self.assertEqual((gpu["setter_calls"], gpu["synchronisations"]), (0, 0))

        files = self.read_archive()
        self.assertLessEqual({"eager/run/steps.csv", "eager/job.err", "commands.txt"}, set(files))
        self.assertTrue(all(json.loads(files["results.json"])["versions"].values()))
        for private in ROOT, self.folder, "/tmp/wattshed-gpu-":
            self.assertNotIn(str(private), "".join(files.values()))

    def test_without_pytorch_the_other_checks_run(self):
        self.simulate("--gpus 1 --model h100", python=(sys.executable, "-S"))
        passed, skipped, _ = self.checks_by_verdict()
        self.assertEqual(
            " ".join(passed), "driver wattshed doctor measure bound api filler settings"
        )
        self.assertEqual(" ".join(skipped), PYTORCH_CHECKS)
        self.assertEqual(skipped["eager"], "this Python has no PyTorch")

    def test_a_check_that_hangs_stops_neither_the_next_nor_the_archive(self):
        options = "--gpus 1 --fault cuLaunchKernel,hang"
        self.simulate(options, "--timeout", 20, "api", status=1)
        passed, _, failed = self.checks_by_verdict()
        self.assertEqual(list(failed), ["api"])
        self.assertIn("settings", passed)

    def test_a_broken_driver_is_a_failure_and_the_archive_has_no_host_name(self):
        missing = f"/nowhere/{socket.gethostname()}/wattshed"
        self.simulate("--gpus 1 --fault cuInit,code=803", "--wattshed", missing, status=1)
        _, _, failed = self.checks_by_verdict()
        self.assertIn("cuInit failed with error 803", failed["driver"])
        self.assertRegex(failed["wattshed"], "/nowhere/(HOST|localhost)/wattshed")

    def test_a_driver_without_a_gpu_is_no_failure(self):
        self.assertEqual(self.simulate("--gpus 0"), NO_GPU)

    def test_without_a_gpu_make_builds_and_writes_nothing(self):
        make = ("make", "--no-print-directory", "-C", ROOT, "test-gpu")
        settings = (f"BUILD={self.folder}/build", f"GPU_FLAGS=-o {self.folder}")
        env = {"PATH": os.environ["PATH"], "CUDA_VISIBLE_DEVICES": ""}
        self.assertEqual(self.call(*make, *settings, env=env).stdout, NO_GPU)
        self.assertEqual(list(self.folder.iterdir()), [])
