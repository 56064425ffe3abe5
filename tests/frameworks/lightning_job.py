"""A tiny language model under Lightning's DDP, which accumulates, clips and validates.

    python -m frameworks.lightning_job

trains it on two ranks, and saves the losses. The job knows nothing of Wattshed, but for
`add_gpu_time`, which stands in for real kernels.
"""

import importlib
import json
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

from frameworks import jobs

STEPS, VALIDATE_EVERY = 12, 4
MICROBATCHES, ROWS, LENGTH, WORDS = 2, 3, 5, 16


def make_trainer(lightning, **options):
    """The ranks and their group exist already, as they would under torchrun."""
    os.environ.update(LOCAL_RANK=str(dist.get_rank()), MASTER_ADDR="127.0.0.1", MASTER_PORT="1")
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", enable_checkpointing=False, **quiet, **options
    )


def train(log=lambda word: None):
    lightning = importlib.import_module("lightning.pytorch")
    losses = []

    class Optimizer(torch.optim.Adam):
        def step(self, closure):
            super().step(closure)
            log("update")

    class Successor(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.scores = jobs.add_gpu_time(nn.Embedding(WORDS, WORDS), 0.02)

        def forward(self, ids):
            scores = self.scores(ids).transpose(1, 2)
            return nn.functional.cross_entropy(scores, (ids + 1) % WORDS)

        def training_step(self, batch):
            log("model")
            loss = self(batch.pop("input_ids"))
            losses.append(loss.item())
            self.log("train_loss", loss, batch_size=ROWS)
            return loss

        def validation_step(self, batch):
            log("validate")
            self.log("val_loss", self(batch["input_ids"]), sync_dist=True)

        def configure_optimizers(self):
            return Optimizer(self.parameters(), lr=0.2)

    torch.manual_seed(0)
    rows = [
        {
            "input_ids": (torch.arange(LENGTH) + start) % WORDS,
            "attention_mask": torch.arange(LENGTH) > 0,
        }
        for start in range(200)
    ]
    trainer = make_trainer(
        lightning,
        max_steps=STEPS,
        accumulate_grad_batches=MICROBATCHES,
        gradient_clip_val=1,
        val_check_interval=VALIDATE_EVERY * MICROBATCHES,
        logger=lightning.loggers.CSVLogger("logs", name="", version=""),
        log_every_n_steps=1,
    )
    trainer.fit(Successor(), DataLoader(rows, ROWS), DataLoader(rows[: 2 * ROWS], ROWS))
    return losses


def train_both_optimizers(log):
    """The other package's module steps two optimizers itself, on batches of (inputs, targets)."""
    lightning = importlib.import_module("pytorch_lightning")

    class Optimizer(torch.optim.SGD):
        def step(self, closure):
            super().step(closure)
            log("update")

    class Manual(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.automatic_optimization = False
            self.layers = nn.Sequential(nn.Embedding(WORDS, 4), nn.Linear(4, 1))

        def training_step(self, batch):
            log("model")
            self.manual_backward(self.layers(batch[0]).sum())
            for optimizer in self.optimizers():
                optimizer.step()

        def configure_optimizers(self):
            return [Optimizer(layer.parameters(), lr=0.01) for layer in self.layers]

    rows = [(torch.arange(LENGTH), torch.arange(LENGTH) + 1)] * (2 * 6 * ROWS)
    trainer = make_trainer(lightning, max_epochs=1, logger=False, precision="bf16-mixed")
    trainer.fit(Manual(), DataLoader(rows, ROWS))


if __name__ == "__main__":
    # Importing these takes seconds, so the ranks are forked after them.
    import lightning.pytorch  # noqa: F401
    import torch._dynamo

    # Each must exit as a program does, to send its last step and tokens.
    child = os.fork()
    rank = int(child == 0)
    dist.init_process_group("gloo", f"file://{Path.cwd()}/store", rank=rank, world_size=2)
    Path(f"losses-{rank}.json").write_text(json.dumps(train()))
    dist.barrier()
    if child:
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
