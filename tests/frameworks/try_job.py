"""Runs a command, and trains a tiny GPT-2 under the Trainer for each client that connects.

Importing the Trainer costs more than all of a trial's steps, so this process does it once, under
`wattshed measure` for the hooks. A child then takes its client's place in that one's session.
"""

import json
import os
import select
import socket
import subprocess
import sys
import threading
import time

import torch
import transformers
from transformers import GPT2LMHeadModel, Trainer

from frameworks.jobs import GpuTime

CLIENT = """
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.connect("trainer.sock")
    server.sendall(json.dumps([dict(os.environ), sys.argv[1:]]).encode() + b"\\n")
    server.recv(1)
sys.exit(1)
"""

# A forward pass has a fixed part, which a larger batch shares, and a part for each sequence.
FIXED_S, SEQUENCE_S = 0.06, {"fp32": 0.04, "tf32": 0.025, "bf16": 0.005}
COMPILING_S = 1


def train(precision, batch, folder):
    def add_time(module, inputs, output):
        time.sleep(COMPILING_S if trainer.state.global_step in (0, 3) else 0)
        return GpuTime.apply(output, FIXED_S + SEQUENCE_S[precision] * len(output))

    transformers.set_seed(0)
    config = transformers.GPT2Config(
        vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0
    )
    model = GPT2LMHeadModel(config)
    model.lm_head.register_forward_hook(add_time)
    rows = [dict.fromkeys(("input_ids", "labels"), torch.arange(8))] * 1000
    options = transformers.TrainingArguments(
        folder,
        use_cpu=True,
        per_device_train_batch_size=int(batch),
        max_steps=10**6,
        logging_steps=1,
        disable_tqdm=True,
    )
    trainer = Trainer(model, options, train_dataset=rows)
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()


def serve(client):
    def end_with_client():
        client.recv(1)
        os._exit(0)

    environment, arguments = json.loads(client.makefile().readline())
    os.environ.update(environment)
    threading.Thread(target=end_with_client, daemon=True).start()
    train(*arguments)


def main():
    words = [CLIENT if word == "CLIENT" else word for word in sys.argv[1:]]
    with socket.create_server("trainer.sock", family=socket.AF_UNIX) as server:
        command = subprocess.Popen(words)
        while command.poll() is None:
            if select.select([server], [], [], 0.2)[0]:
                with server.accept()[0] as client:
                    if os.fork() == 0:
                        return serve(client)
    return command.returncode


if __name__ == "__main__":
    sys.exit(main())
