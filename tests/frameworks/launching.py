"""The commands that `pip install .` put in this Python, and how to start a job with them."""

import os
import sys
from pathlib import Path

from cli.harness import ROOT

BIN = Path(sys.executable).parent
WATTSHED = BIN / "wattshed"
TORCHRUN = (BIN / "torchrun", "--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0")
TORCHRUN += ("--local-addr", "127.0.0.1", "--nproc-per-node", 2)
ENV = {**os.environ, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
TRAIN = ROOT / "examples/train.py"
