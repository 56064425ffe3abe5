"""Finds Wattshed, and runs commands with a time limit in an environment of their own."""

import importlib.util
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import suppress
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("WATTSHED_BUILD", ROOT / "build")).absolute()

# A launcher's, a site's or another run's variables would change what the jobs do.
FOREIGN = ("WATTSHED_", "SLURM_", "OMPI_", "PMI", "MPI_", "MASTER_", "TORCHELASTIC_", "NCCL_")
FOREIGN += ("RANK", "NODE_RANK", "LOCAL_", "WORLD_SIZE", "SUDO_", "CUDA_LAUNCH_BLOCKING")
OF_SIMULATOR = ("WATTSHED_SIMULATION", "WATTSHED_CUPTI")

CACHES = "WATTSHED_CACHE_DIR XDG_CACHE_HOME CUDA_CACHE_PATH TORCHINDUCTOR_CACHE_DIR TRITON_HOME"
CACHES += " TRITON_CACHE_DIR WATTSHED_RUNTIME_DIR"
SETTINGS = {
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_NET": "Socket",
    "NCCL_IB_DISABLE": "1",
    "NCCL_RAS_ENABLE": "0",
    "NCCL_DEBUG": "WARN",
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",  # for the same results on any stream
    "OMP_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
}


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


def package_folder(name):
    """Where this Python has a package, or None. It is not imported."""
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def unpack_wheel(wheel, folder):
    """Gives the wheel's program, which works from wherever it lies."""
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    program = folder / "wattshed/_native/wattshed"
    program.chmod(0o755)
    return program


def find_existing():
    """The programs and wheels that need no building, in order of preference."""
    installed = package_folder("wattshed")
    places = [installed and installed / "_native/wattshed", BUILD / "wattshed"]
    places += [shutil.which("wattshed"), *sorted(ROOT.glob("dist/wattshed-*.whl"), reverse=True)]
    return [Path(place) for place in places if place and os.path.isfile(place)]


def last_line(path):
    lines = path.read_text(errors="replace").strip().splitlines()
    return lines[-1] if lines else "it printed nothing"


class Machine:
    """Everything under `report` goes into the archive."""

    def __init__(self, scratch):
        self.scratch, self.report = scratch, scratch / "report"
        self.wattshed, self.deadline = None, float("inf")
        self.env = {
            name: value
            for name, value in os.environ.items()
            if name in OF_SIMULATOR or not name.startswith(FOREIGN)
        }
        self.env.update(SETTINGS, TMPDIR=str(scratch))
        self.env.update({name: str(scratch / name.lower()) for name in CACHES.split()})
        # A PyTorch that was installed without bytecode would be compiled again for every job.
        torch = package_folder("torch")
        if torch and not (torch / "_dynamo/__pycache__").exists():
            self.env.update(PYTHONPYCACHEPREFIX=str(scratch / "pyc"), PYTHONDONTWRITEBYTECODE="")

    def folder(self, name):
        folder = self.report / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def call(self, log, command, timeout_s, gpus=None):
        """Gives the exit status. Output goes to LOG.out and messages to LOG.err."""
        timeout_s = min(timeout_s, self.deadline - time.monotonic())
        if timeout_s <= 0:
            raise Failed("earlier checks used up the time")
        words, env = [str(word) for word in command], dict(self.env)
        if gpus:
            env["CUDA_VISIBLE_DEVICES"] = ",".join(gpu["uuid"] for gpu in gpus)
        with open(self.report / "commands.txt", "a") as commands:
            print(shlex.join(words), file=commands)
        with open(f"{log}.out", "w") as out, open(f"{log}.err", "w") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            process = subprocess.Popen(words, env=env, start_new_session=True, **streams)
        try:
            return process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            raise Failed(f"it had not ended after {timeout_s:.0f} s") from None
        finally:
            # A process that is stuck in the driver may outlast even this.
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGKILL)
                process.wait(2)

    def output_of(self, log, command, timeout_s):
        if self.call(log, command, timeout_s):
            raise Failed(last_line(Path(f"{log}.err")))
        return Path(f"{log}.out").read_text()

    def describe(self, name, timeout_s):
        """Asks the driver in another process, since it may hang."""
        command = [sys.executable, HERE / "driver.py"]
        return json.loads(self.output_of(self.folder("driver") / name, command, timeout_s))

    def _build(self):
        """Calls CMake itself, because `make` would install whatever packages are missing."""
        print(f"Building Wattshed in {BUILD}.", flush=True)
        configure = ["cmake", "-S", ROOT, "-B", BUILD]
        compile_all = ["cmake", "--build", BUILD, "--parallel", len(os.sched_getaffinity(0))]
        if (
            not shutil.which("cmake")
            or self.call(self.folder("wattshed") / "configure", configure, 120)
            or self.call(self.folder("wattshed") / "build", compile_all, 900)
        ):
            raise Failed("it cannot be built with what is installed (run make, or name a wheel)")
        return BUILD / "wattshed"

    def choose_wattshed(self, named, timeout_s):
        """Gives its version, and where it came from."""
        if named:
            return self._adopt(Path(shutil.which(named) or named), timeout_s)
        for source in find_existing():
            # A build from another machine may need libraries that this one lacks.
            with suppress(Failed, OSError):
                return self._adopt(source, timeout_s)
        return self._adopt(self._build(), timeout_s)

    def _adopt(self, source, timeout_s):
        if not source.is_file():
            raise Failed(f"there is no program or wheel {source}")
        program = source.absolute()
        if program.suffix == ".whl":
            program = unpack_wheel(program, self.scratch / "wheel")
        log = self.folder("wattshed") / "version"
        version = self.output_of(log, [program, "--version"], timeout_s).strip()
        self.wattshed = program
        return version, source
