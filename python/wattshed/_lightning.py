"""Hooks for Lightning's Trainer, in lightning.pytorch or pytorch_lightning.

They record what the hooks for the Hugging Face Trainer do, and leave steps and passes to the hooks
for PyTorch. They add no callback, since a Trainer saves those and sends them to other processes.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import torch

from . import _annotations
from ._trainer import PRECISIONS, Labels, TrainerHooks, describe_model

# A module names its own metrics. Lightning adds a suffix to one that is logged at both intervals.
_TRAINING_LOSS = r"(train(ing)?[_/])?loss(_step|_epoch)?"
_VALIDATION_LOSS = r"(val|valid|validation|eval)[_/]loss(_epoch)?"

# Under any other setting, the parameters have the type in which the model computes.
_MIXED_PRECISIONS = {
    "bf16-mixed": "bf16",
    "16-mixed": "fp16",
    "transformer-engine": "fp8",
    "transformer-engine-float16": "fp8",
}


def _replicas(trainer: Any) -> int:
    """How many different batches the ranks are given. Ranks that split a model share one."""
    sampler = getattr(trainer.strategy, "distributed_sampler_kwargs", None) or {}
    return int(sampler.get("num_replicas", trainer.world_size))


def _describe(loop: Any) -> Labels:
    trainer, module = loop.trainer, loop.trainer.lightning_module
    dtype = next((each.dtype for each in module.parameters() if each.is_floating_point()), None)
    sampler = getattr(trainer.train_dataloader, "batch_sampler", None)
    sequences = getattr(sampler, "batch_size", None) or 0
    return {
        "name": type(module).__name__,
        "precision": _MIXED_PRECISIONS.get(trainer.precision) or PRECISIONS.get(str(dtype)),
        "batch": sequences * trainer.accumulate_grad_batches * _replicas(trainer),
        **next(filter(None, map(describe_model, module.children())), {}),
    }


def _tokens_in(batch: Any) -> int:
    """Counts `input_ids`, or the inputs of (inputs, targets) if they are a matrix of integers.

    Several loaders give a list or a dictionary of their batches.
    """
    if isinstance(batch, Mapping):
        if isinstance(batch.get("input_ids"), torch.Tensor):
            return int(batch["input_ids"].numel())
        return sum(_tokens_in(part) for part in batch.values() if isinstance(part, Mapping))
    if isinstance(batch, (list, tuple)) and batch:
        is_one_batch = isinstance(batch[0], torch.Tensor)
        return _tokens_in(batch[0]) if is_one_batch else sum(map(_tokens_in, batch))
    is_matrix = isinstance(batch, torch.Tensor) and batch.dim() == 2
    return int(batch.numel()) if is_matrix and batch.dtype in (torch.int64, torch.int32) else 0


def _count(loop: Any, args: Any, _: Any) -> float:
    """The last argument holds those of `training_step`. One that takes an iterator has no batch."""
    tokens = _tokens_in(args[-1].get("batch"))
    return tokens * _replicas(loop.trainer) / int(loop.trainer.world_size)


def install(lightning: Any) -> None:
    if not _annotations.Session.active:
        return
    hooks = TrainerHooks(_describe, training=_TRAINING_LOSS, evaluation=_VALIDATION_LOSS)
    optimization = lightning.loops.optimization
    loops = optimization.automatic._AutomaticOptimization, optimization.manual._ManualOptimization
    # This makes the plain numbers that go to the loggers, so the hooks need not read a tensor.
    connector = lightning.trainer.connectors.logger_connector.logger_connector
    convert = connector.convert_tensors_to_scalars

    @functools.wraps(convert)
    def convert_and_add(metrics: Any) -> Any:
        logs = convert(metrics)
        hooks.guarded(hooks.before_log, logs)
        return logs

    for loop in loops:
        loop.run = hooks.counting(loop.run, _count)
    connector.convert_tensors_to_scalars = convert_and_add
