"""What the hooks say of a job's setup. tests/unit/test_setup_findings.c has the advice on it."""

import os
import sys
import unittest
from functools import partial

import torch
import transformers
import trl
from torch import nn
from torch.utils.checkpoint import checkpoint

from frameworks.mark_log import Notes, record
from frameworks.sft_job import make_trainer, text

PLAIN = {
    "framework": "pytorch",
    "products": "fp32",
    "tf32_off_by": "default",
    "compiled": "no",
    "unfused_optimizer": "AdamW",
    "fp8_share": "0.00",
}
NO_PRODUCTS = {"products": None, "tf32_off_by": None}
TF32 = NO_PRODUCTS | {"products": "tf32"}
BF16 = NO_PRODUCTS | {"products": "bf16"}
FUSED = {"unfused_optimizer": None}


def setup_of(notes):
    labels = notes.labels.items()
    return {key.removeprefix("setup."): value for key, value in labels if key.startswith("setup.")}


def train(
    width=16,
    device="cpu",
    optimizer=torch.optim.AdamW,
    autocast=False,
    compiled=None,
    model=None,
    before=lambda: None,
    call=lambda model, ids: model(ids),
):
    notes = Notes()
    before()
    with torch.device(device):
        layers = nn.Embedding(4, width), nn.Linear(width, width), nn.Linear(width, width, False)
        model, ids = model(layers) if model else nn.Sequential(*layers), torch.ones(2, 3).long()
    update = optimizer([each for each in model.parameters() if each.requires_grad]).step
    if compiled == "optimizer":
        update = torch.compile(update, backend="eager")
    elif compiled == "layer":
        model[1].compile(backend="eager")
    elif compiled:
        model = torch.compile(model, backend=compiled, fullgraph=True)
    for _ in range(3):
        with torch.autocast("cpu", enabled=autocast):
            loss = call(model, ids).sum()
        loss.backward()
        update()
    return setup_of(notes)


def frozen(layers):
    return nn.Sequential(layers[0], *(each.requires_grad_(False) for each in layers[1:]))


def convolutional(layers):
    return nn.Sequential(layers[0], nn.Conv1d(3, 400, 1), layers[1])


def set_precision(owner, name, value):
    return {"before": partial(setattr, owner, name, value)}


# The arguments of `train`, and how its labels differ from PLAIN.
LOOPS = {
    "plain": ({}, {}),
    "high": ({"before": partial(torch.set_float32_matmul_precision, "high")}, TF32),
    "allowed": (set_precision(torch.backends.cuda.matmul, "allow_tf32", True), TF32),
    "the newer setting": (set_precision(torch.backends, "fp32_precision", "tf32"), TF32),
    "highest": (
        {"before": partial(torch.set_float32_matmul_precision, "highest")},
        {"tf32_off_by": "script"},
    ),
    "overridden": (
        {"before": partial(os.environ.update, NVIDIA_TF32_OVERRIDE="0")},
        {"tf32_off_by": "environment"},
    ),
    "autocast": ({"autocast": True}, BF16),
    "checkpointed": ({"call": partial(checkpoint, use_reentrant=False)}, {}),
    "fused": ({"optimizer": partial(torch.optim.Adam, fused=True)}, FUSED),
    "no fused form": ({"optimizer": torch.optim.RMSprop}, FUSED),
    "nothing to fuse": ({"optimizer": torch.optim.SGD}, FUSED),
    "a compiled optimizer": (
        {"compiled": "optimizer", "optimizer": partial(torch.optim.SGD, momentum=0.9)},
        FUSED,
    ),
    "a compiled layer": ({"compiled": "layer"}, {"compiled": "yes"}),
    "one graph": ({"compiled": "aot_eager"}, {"compiled": "yes"}),
    "one graph under autocast": (
        {"compiled": "aot_eager", "autocast": True, "width": 1024},
        BF16 | {"compiled": "yes", "fp8_share": "1.00"},
    ),
    "no products": (
        {"model": lambda layers: layers[0]},
        NO_PRODUCTS | {"compiled": None, "fp8_share": None},
    ),
    "convolutions": ({"model": convolutional}, NO_PRODUCTS),
    "large, and not to be read": ({"width": 1024, "device": "meta"}, {"fp8_share": "1.00"}),
    "large and frozen": ({"width": 1024, "model": frozen}, {"fp8_share": "1.00"}),
    "large and odd": ({"width": 1032}, {}),
}


def train_loop(name):
    return train(**LOOPS[name][0])


def train_with_trl():
    notes = Notes()
    sys.argv[1:] = "--optim=adamw_torch", "--max_steps", "3"
    [options] = transformers.HfArgumentParser(trl.SFTConfig).parse_args_into_dataclasses(
        [*sys.argv[1:], "--use_cpu"]
    )
    settings = {"optim": options.optim, "max_steps": options.max_steps, "save_strategy": "no"}
    trainer = make_trainer(trl.SFTTrainer, trl.SFTConfig, [{"text": text(5)}] * 12, **settings)
    trainer.args.tf32 = True  # which the Trainer refuses without a real GPU
    trainer.train()
    return setup_of(notes)


class Setup(unittest.TestCase):
    def test_loops(self):
        for name, (_, changes) in LOOPS.items():
            with self.subTest(name):
                run = record(train_loop, name, hooked=False)
                expected = {key: value for key, value in (PLAIN | changes).items() if value}
                self.assertEqual(run.result, expected)
                self.assertNotIn("wattshed", run.stderr)

    def test_a_trainer_that_takes_its_options_from_the_command_line(self):
        changes = {"framework": "trl", "optim": "adamw_torch", "last_option": "--max_steps"}
        expected = {key: value for key, value in (PLAIN | TF32 | changes).items() if value}
        self.assertEqual(record(train_with_trl, hooked=False).result, expected)
