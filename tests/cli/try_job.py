"""A job for `try`, on a simulated GPU: try_job.py [NAME=VALUE | WORD]...

It adds its arguments to ./started, and trains for ever unless they say otherwise.
"""

import itertools
import json
import os
import signal
import subprocess
import sys
import time

import wattshed
from wattshed import sim

options = dict(word.partition("=")[::2] for word in sys.argv[1:])
mode, batch = options.get("mode"), int(options.get("batch", 1))
assert os.path.isdir(os.environ["WATTSHED_TRIAL"]), "the trainers' hooks need this folder"

if "stubborn" in options:
    # One child leaves the session and is orphaned. Both ignore SIGTERM.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    subprocess.run(["setsid", "--fork", "sleep", "600"], check=True)
    subprocess.Popen(["sleep", "600"])
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
with open("started", "a") as started:
    print(json.dumps(sys.argv[1:]), file=started)
if mode == "hang":
    time.sleep(600)
if mode == "oom":
    print("torch.OutOfMemoryError: CUDA out of memory.", *range(9), sep="\n", file=sys.stderr)
    sys.exit(1)

job = wattshed.Job(0, 1)
for step in itertools.islice(itertools.count(1), int(options.get("steps", 10**6))):
    if "unmarked" not in options:
        job.step()
    time.sleep(1 if step == 1 and "compiles" in options else 0)
    sim.charge("forward", 0.1 * batch, float(options.get("load", 1)))
    if "counts" in options:
        wattshed.tokens(100 * batch)
        wattshed.label("loss", options.get("loss", 2))
if mode == "fail":
    print("ValueError: the key", os.environ.get("API_KEY"), "is wrong")
    sys.exit(3)
job.close()
