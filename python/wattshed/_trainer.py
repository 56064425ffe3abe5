"""Hooks for the Hugging Face Trainer, which record tokens and labels and log `joules_per_token`.

They read only shapes and plain numbers, so they never wait for the GPU. The Trainer's steps and
passes are marked by the hooks for PyTorch, as in any other loop.
"""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable
from typing import Any

from . import _annotations
from ._job import warn_disabled

_EXPERT_COUNTS = ("num_experts", "num_local_experts", "n_routed_experts")
_PRECISIONS = {"torch.bfloat16": "bf16", "torch.float16": "fp16", "torch.float32": "fp32"}


def _precision(trainer: Any) -> str | None:
    mixed = trainer.accelerator.mixed_precision
    if mixed != "no":
        return str(mixed)
    if trainer.args.bf16 or trainer.args.fp16:
        return "bf16" if trainer.args.bf16 else "fp16"
    return _PRECISIONS.get(str(getattr(trainer.model, "dtype", None)))


def _describe(trainer: Any) -> dict[str, object]:
    labels: dict[str, object] = {
        "precision": _precision(trainer),
        "batch": trainer.get_total_train_batch_size(trainer.args),
    }
    config = getattr(trainer.model, "config", None)
    if hasattr(config, "get_text_config"):
        text = config.get_text_config()  # type: ignore[union-attr]
        labels["name"] = text.name_or_path.rstrip("/").rpartition("/")[2] or text.model_type
        labels["architecture"] = (
            "moe" if any(getattr(text, name, None) for name in _EXPERT_COUNTS) else "dense"
        )
    return labels


def _share_of_batch(trainer: Any) -> float:
    """Ranks that split a model, or the attention over a sequence, are given the same batch."""
    ranks = 1
    for name in ("get_tp_size", "get_cp_size"):
        ranks *= getattr(trainer, name, lambda: 1)()
    return 1 / ranks


class _Hooks:
    def __init__(self) -> None:
        self._failed = False
        self._trainer_id = 0
        self._evaluated = False
        self._counting = False
        self._tokens = 0.0  # this rank's share of the current microbatch

    def guarded(self, hook: Callable[..., None], *arguments: Any) -> None:
        try:
            if not self._failed:
                hook(*arguments)
        except Exception as error:
            self._failed = True
            warn_disabled("counting the Trainer's tokens", error)

    def before_step(self, trainer: Any, args: Any, kwargs: Any) -> None:
        """Takes the batch's size now, since context parallelism shrinks the batch in place."""
        inputs = args[1] if len(args) > 1 else kwargs["inputs"]
        ids = inputs.get("input_ids") if hasattr(inputs, "get") else None
        self._tokens = 0 if ids is None else ids.numel() * _share_of_batch(trainer)

    def after_step(self, trainer: Any) -> None:
        if self._trainer_id != id(trainer):
            self._trainer_id, self._evaluated = id(trainer), False
            for key, value in _describe(trainer).items():
                if value:
                    _annotations.label(key, value)

        counting = self._tokens > 0 and not _annotations.Session.script_counts_tokens
        if counting != self._counting:
            self._counting = counting
            _annotations.label("tokens", "local" if counting else "")
        if counting:
            _annotations.count_tokens(self._tokens)

    def before_log(self, logs: dict[str, Any]) -> None:
        self._evaluated |= "eval_loss" in logs
        loss = logs.get("eval_loss" if self._evaluated else "loss")
        if isinstance(loss, numbers.Real):  # reading a tensor would wait for the GPU
            _annotations.label("loss", float(loss))
        joules = _annotations.joules_per_token() if "loss" in logs else None
        if joules is not None:
            logs["joules_per_token"] = joules


def install(module: Any) -> None:
    if not _annotations.Session.active:
        return
    hooks, step, log = _Hooks(), module.Trainer.training_step, module.Trainer.log

    @functools.wraps(step)
    def step_and_count(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        hooks.guarded(hooks.before_step, trainer, args, kwargs)
        loss = step(trainer, *args, **kwargs)
        hooks.guarded(hooks.after_step, trainer)
        return loss

    @functools.wraps(log)
    def add_and_log(trainer: Any, logs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        hooks.guarded(hooks.before_log, logs)
        return log(trainer, logs, *args, **kwargs)

    module.Trainer.training_step, module.Trainer.log = step_and_count, add_and_log
