"""What must be true of Wattshed however it was installed."""

import os
import re
import sys
from pathlib import Path

from cli.harness import BUILD, ROOT, Case

HERE = Path(__file__).parent
FRAMEWORKS = ROOT / ".venv"
EXAMPLE_SOURCE = ROOT / "examples/pipeline.c"
FIND_SIMULATOR = f"-I{ROOT}/src"  # the example's stand-in for a CUDA toolkit
STEPS = 75

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
HIDDEN = ("--tmpfs", "/tmp", "--tmpfs", ROOT, "--tmpfs", BUILD)


class Installed(Case):
    def sandbox(self, *mounts, root=("--ro-bind", "/", "/", *HIDDEN), path=PATH):
        """Words that run a command in a bare environment, with the checkout out of reach."""
        return (
            *("bwrap", "--die-with-parent", *root, *mounts),
            *("--dev", "/dev", "--bind", "/proc", "/proc"),
            *("--bind", self.folder, self.folder, "--chdir", self.folder),
            *("--clearenv", "--setenv", "PATH", path),
        )

    def make_venv(self):
        """An empty one, whose Python lies outside the checkout."""
        self.call(Path(sys.executable).resolve(), "-m", "venv", "--without-pip", "venv")
        return self.folder / "venv/bin"

    def pip_install(self, bin_folder, *words, **options):
        pip = (FRAMEWORKS / "bin/pip", "--python", bin_folder / "python", "install", "--quiet")
        return self.call("nice", *pip, *words, timeout=900, **options)

    def start_job(self, name, sandbox, *job, gpus=4, slowdown="0.5%", wattshed=("wattshed",)):
        simulate = (*wattshed, "simulate", "--gpus", gpus, "--totals", f"{name}.json", "--")
        run = (*wattshed, "run", "--slowdown", slowdown, "-o", name, "--")
        return name, self.start(*sandbox, *simulate, *run, *job)

    def start_python_job(self, sandbox, python, script):
        (self.folder / script).write_text((HERE / script).read_text())
        return self.start_job("python", sandbox, python, script, gpus=1, slowdown="15%")

    def assert_saves(self, *jobs):
        for name, process in jobs:
            _, stderr = process.communicate(timeout=300)
            self.assertEqual(process.returncode, 0, stderr)
            summary = self.read_json(f"{name}/summary.json")
            self.assertIsNone(summary["obstacle"], stderr)
            self.assertGreater(self.count_lowered(0, "probe", "plan", run=name), 0, stderr)
            gpus = self.read_json(f"{name}.json")["by_gpu"]
            self.assertTrue(any(gpu["setter_calls"] for gpu in gpus))
            self.assertFalse(any(gpu["locked"] for gpu in gpus))

    def needed_by(self, file):
        return set(re.findall(r"NEEDED.*\[(.*?)\.so", self.call("readelf", "-d", file).stdout))

    def assert_library_keeps_to_itself(self, library, *may_need):
        """It shares a process with the job's own libraries."""
        self.assertIn("[libwattshed.so.1]", self.call("readelf", "-d", library).stdout)
        glibc = {"libc", "libm", "libdl", "libpthread", "librt", "ld-linux-x86-64"}
        self.assertLessEqual(self.needed_by(library), glibc | set(may_need))

        header = (ROOT / "include/wattshed/wattshed.h").read_text()
        declared = re.findall(r"^(?!typedef)\w.*?(ws_\w+)\(", header, re.M)
        symbols = self.call("nm", "--dynamic", "--defined-only", "-j", library).stdout.split()
        exported = {name.partition("@")[0] for name in symbols if not name.startswith("WATTSHED_")}
        self.assertEqual(exported, set(declared))

    def assert_has_manuals(self, share):
        pages = {page.name.removesuffix(".gz") for page in share.glob("man/man?/*")}
        self.assertLessEqual({"wattshed.1", "wattshed-run.1", "wattshedd.8"}, pages)
        for shell in "bash-completion/*/wattshed", "zsh/*/_wattshed", "fish/*/wattshed.fish":
            self.assertIn("--complete", next(share.glob(shell)).read_text())


def environment_with(**variables):
    return {**os.environ, **{name: str(value) for name, value in variables.items()}}
