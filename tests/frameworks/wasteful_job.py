"""A tiny language model that pads, loads slowly, evaluates and saves, under one of three loops.

    python -m frameworks.wasteful_job trainer|lightning|loop [clean]

It knows nothing of Wattshed but its simulated work. It writes truth.json, which has the energy that
each waste really took, from the times that it saw and the simulated A100's powers.
"""

import json
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

from wattshed import sim

IDLE_W, PASS_W = 80, 388
STEPS, EVERY, ROWS, LENGTH, WORDS = 24, 8, 4, 32, 16
FORWARD_S = 0.05
CLEAN = "clean" in sys.argv

truth_j = Counter()


@contextmanager
def using(waste, watts):
    began_s = time.monotonic()
    yield
    truth_j[waste] += watts * (time.monotonic() - began_s)


def stall(waste, seconds):
    with using(waste, IDLE_W):
        time.sleep(0 if CLEAN else seconds)


class GpuTime(torch.autograd.Function):
    @staticmethod
    def forward(context, x, padding):
        sim.charge("forward", FORWARD_S)
        context.padding = padding
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        sim.charge("backward", 2 * FORWARD_S)
        truth_j["padding"] += 3 * FORWARD_S * PASS_W * context.padding
        return gradient, None


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.scores = nn.Embedding(WORDS, WORDS)

    def forward(self, input_ids, attention_mask, labels):
        began_s = time.monotonic()
        padding = 1 - attention_mask.float().mean().item()
        scores = GpuTime.apply(self.scores(input_ids), padding)
        if not self.training:
            truth_j["evaluation"] += FORWARD_S * (PASS_W - IDLE_W)
            truth_j["evaluation"] += IDLE_W * (time.monotonic() - began_s)
        return {"loss": nn.functional.cross_entropy(scores.transpose(1, 2), labels)}


class SlowState:
    """Stands for the gigabytes of an optimizer's state, by taking long to be written."""

    def __reduce__(self):
        stall("checkpoint", 1.5)
        return int, ()


class Optimizer(torch.optim.SGD):
    def state_dict(self):
        return {**super().state_dict(), "slow": SlowState()}


class Rows(torch.utils.data.Dataset):
    def __init__(self, count, load_s=0):
        self.count, self.load_s = count, load_s

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        if self.load_s:
            stall("input-wait", self.load_s)
        mask = (torch.arange(LENGTH) < (LENGTH if CLEAN else 8 + index % 20)).long()
        ids = (torch.arange(LENGTH) + index) % WORDS * mask
        return {"input_ids": ids, "attention_mask": mask, "labels": ids}


STEPS *= 5 if CLEAN else 1
EVERY *= 5 if CLEAN else 1
TRAINING, VALIDATION = Rows(STEPS * ROWS, 0.05), Rows((1 if CLEAN else 12) * ROWS)


def loop():
    model = Model()
    optimizer = Optimizer(model.parameters(), lr=0.1)
    for step, batch in enumerate(DataLoader(TRAINING, ROWS), 1):
        model(**batch)["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % EVERY == 0:
            model.eval()
            for held_out in DataLoader(VALIDATION, ROWS):
                with torch.no_grad():
                    model(**held_out)
            torch.save(optimizer.state_dict(), "checkpoint.pt")
            model.train()


def trainer():
    import transformers

    model = Model()
    options = transformers.TrainingArguments(
        output_dir="checkpoints",
        use_cpu=True,
        num_train_epochs=1,
        per_device_train_batch_size=ROWS,
        per_device_eval_batch_size=ROWS,
        eval_strategy="steps",
        eval_steps=EVERY,
        save_steps=EVERY,
        disable_tqdm=True,
    )
    optimizers = Optimizer(model.parameters(), lr=0.1), None
    data = {"train_dataset": TRAINING, "eval_dataset": VALIDATION}
    transformers.Trainer(model, options, optimizers=optimizers, **data).train()


def lightning():
    import lightning.pytorch as pl

    class Module(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Model()

        def training_step(self, batch):
            return self.model(**batch)["loss"]

        def validation_step(self, batch):
            self.model(**batch)

        def configure_optimizers(self):
            return Optimizer(self.parameters(), lr=0.1)

    pl.Trainer(
        accelerator="cpu",
        max_epochs=1,
        val_check_interval=EVERY,
        callbacks=[pl.callbacks.ModelCheckpoint("checkpoints", every_n_train_steps=EVERY)],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(Module(), DataLoader(TRAINING, ROWS), DataLoader(VALIDATION, ROWS))


if __name__ == "__main__":
    {"loop": loop, "trainer": trainer, "lightning": lightning}[sys.argv[1]]()
    Path("truth.json").write_text(json.dumps(truth_j))
