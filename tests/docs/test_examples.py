"""Runs each page's examples in order, in a copy of examples/, on simulated GPUs.

A block's opening line says what becomes of it:

    sh            runs, with stand_in.sh in place of launchers, sudo and the user's own job
    sh setup      changes the machine, so only its syntax is checked
    output        is what the block before it printed
    help          has an example, which runs
    python, c     runs under `wattshed measure`, among the names that surroundings.* define
    KIND NAME     is written to that file, which a later command or one of CHECKS must read
    json          is sample output, and must parse
    text, yaml    is only shown
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

from cli.harness import BUILD, ROOT, WATTSHED, Case
from cli.site import Broker

from .pages import PAGES, blocks_of

HERE = Path(__file__).parent
STAND_INS = "wattshed python torchrun accelerate srun mpiexec ray sudo docker nvidia-smi"
CHECKS = {
    "*.ini": "wattshedd --check --config {}",
    "events.*": "wattshed fleet serve nodes.csv --budget 1MW --other-load 0 --duration 1 "
    "--events {}",
    "prometheus.yml": f"cp {ROOT}/packaging/prometheus/alerts.yml .; promtool check config {{}}",
}

# The stand-in's job is too short to be learnt, but nothing else may stand in Wattshed's way.
TROUBLE = re.compile(r"(saving|measuring) nothing(?!: the job ended)|never led|left alone")

# What a page takes the reader to have already.
GIVEN = {
    "commands.md": "echo start,end,limit >now.csv; echo now,,4.9kW >>now.csv; "
    "wattshed fleet serve nodes.csv --budget 5kW --events now.csv & sleep 3",
    "traces.md": f"""
        mkdir traces fast slow
        for folder in traces fast slow; do cp {ROOT}/tests/fixtures/trace/rank?.json $folder; done
        gzip traces/*
        printf 'time,gpu,power\\n' > power.csv
        printf '2025-01-01T01:00:0%dZ,%d,300\\n' 0 0 0 1 1 0 1 1 >> power.csv
    """,
}


def write(name, text):
    return f"cat > {name} <<'END_OF_FILE'\n{text}END_OF_FILE\n"


def script_of(block, later):
    """The commands that try one block."""
    kind = block.language
    if kind == "sh" and block.label == "setup":
        return write("setup.sh", block.text) + "bash -n setup.sh"
    if kind == "sh":
        return f"{{\n{block.text}}} > printed"
    if kind == "output":
        return write("shown", block.text) + "diff shown printed"
    if kind == "help":
        return block.text.partition("\nExample:\n")[2]
    if kind == "python":
        run = f"wattshed measure -- {sys.executable} {HERE}/surroundings.py example.py"
        return write("example.py", block.text) + run
    if kind == "c":
        build = f"mpicc.mpich -Werror -I. -I{ROOT}/include -x c"
        if block.text.startswith("static"):
            return (
                write("example.c", block.text)
                + f"{build} -include stddef.h -include mpi.h -c example.c"
            )
        build += f" {HERE}/surroundings.c.in -L{BUILD} -lwattshed"
        run = f"LD_LIBRARY_PATH+=:{BUILD} wattshed measure -- ./a.out"
        return write("example.c", block.text) + f"{build}; {run}"
    if block.label:
        checks = [check for pattern, check in CHECKS.items() if fnmatch(block.label, pattern)]
        assert checks or block.label in later, f"nothing reads {block.label}"
        return write(block.label, block.text) + "".join(checks).format(block.label)
    if kind == "json":
        json.loads(block.text)
    assert kind in ("json", "text", "yaml"), f"a block is of the unknown kind {kind!r}"
    return ""


def run_page(page, broker):
    blocks = blocks_of(page)
    commands = "".join(block.text for block in blocks if block.language == "sh")
    parts = [GIVEN.get(page.name, ""), *(script_of(block, commands) for block in blocks)]
    script = "set -eo pipefail; trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n"
    with tempfile.TemporaryDirectory() as scratch:
        work, programs = Path(scratch, "work"), Path(scratch, "work/build")
        shutil.copytree(ROOT / "examples", work)
        programs.mkdir()
        for name in [*STAND_INS.split(), "example-pipeline", "example-kernels"]:
            (programs / name).symlink_to(HERE / "stand_in.sh")
        env = {
            "PATH": f"{programs}:{BUILD}:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT / "python"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "REAL": str(BUILD),
            "JOB": f"{sys.executable} {HERE}/job.py",
            "SITE": f"--nats {broker.url} --site {page.parent.name}-{page.stem}",
        }
        return subprocess.run(
            [WATTSHED, "simulate", "--", "bash", "-xc", script + "\n".join(parts)],
            cwd=work,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )


@unittest.skipUnless(shutil.which("promtool"), "Prometheus is not installed")
class Examples(Case):
    def test_every_page_works_as_written(self):
        broker = Broker(self)
        with ThreadPoolExecutor(4) as pool:
            runs = [pool.submit(run_page, page, broker) for page in PAGES]
        for page, run in zip(PAGES, runs, strict=True):
            with self.subTest(str(page.relative_to(ROOT))):
                said = run.result().stdout
                self.assertEqual(run.result().returncode, 0, said[-3000:])
                self.assertIsNone(TROUBLE.search(said), said)
