"""Hooks for the Hugging Face Trainer, which record tokens and labels and log `joules_per_token`.

They read only shapes and plain numbers, so they never wait for the GPU. The Trainer's steps and
passes are marked by the hooks for PyTorch, as in any other loop. Lightning's hooks share the parts
that any trainer needs.
"""

from __future__ import annotations

import functools
import numbers
import re
from collections.abc import Callable
from typing import Any

from . import _annotations
from ._job import warn_disabled

Labels = dict[str, object]

_EXPERT_COUNTS = ("num_experts", "num_local_experts", "n_routed_experts")
PRECISIONS = {"torch.bfloat16": "bf16", "torch.float16": "fp16", "torch.float32": "fp32"}


def describe_model(model: Any) -> Labels:
    """The labels of a Hugging Face model, and none for any other."""
    config: Any = getattr(model, "config", None)
    if not hasattr(config, "get_text_config"):
        return {}
    text = config.get_text_config()
    has_experts = any(getattr(text, name, None) for name in _EXPERT_COUNTS)
    return {
        "name": text.name_or_path.rstrip("/").rpartition("/")[2] or text.model_type,
        "architecture": "moe" if has_experts else "dense",
    }


def _find_key(logs: dict[str, Any], pattern: str) -> str | None:
    return next((key for key in logs if re.fullmatch(pattern, str(key))), None)


class TrainerHooks:
    """Records one kind of trainer. The two patterns match the names of its losses in a log."""

    def __init__(self, describe: Callable[[Any], Labels], training: str, evaluation: str) -> None:
        self._describe, self._training, self._evaluation = describe, training, evaluation
        self._failed = False
        self._trainer_id = 0
        self._evaluated = False
        self._counting = False

    def guarded(self, hook: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return None if self._failed else hook(*arguments)
        except Exception as error:
            self._failed = True
            warn_disabled("counting the Trainer's tokens", error)
            return None

    def counting(self, step: Any, count: Callable[[Any, Any, Any], float]) -> Any:
        """Wraps the method that trains on one microbatch.

        `count` takes its `self`, `args` and `kwargs`, and gives this rank's share of the tokens. It
        runs first, since a step may shrink or empty its batch in place.
        """

        @functools.wraps(step)
        def step_and_count(trainer: Any, *args: Any, **kwargs: Any) -> Any:
            tokens = self.guarded(count, trainer, args, kwargs)
            result = step(trainer, *args, **kwargs)
            self.guarded(self._after_step, trainer, tokens)
            return result

        return step_and_count

    def _after_step(self, trainer: Any, tokens: float) -> None:
        if self._trainer_id != id(trainer):
            self._trainer_id, self._evaluated = id(trainer), False
            for key, value in self._describe(trainer).items():
                if value:
                    _annotations.label(key, value)

        counting = tokens > 0 and not _annotations.Session.script_counts_tokens
        if counting != self._counting:
            self._counting = counting
            _annotations.label("tokens", "local" if counting else "")
        if counting:
            _annotations.count_tokens(tokens)

    def before_log(self, logs: dict[str, Any]) -> None:
        training, evaluation = _find_key(logs, self._training), _find_key(logs, self._evaluation)
        self._evaluated |= evaluation is not None
        key = evaluation if self._evaluated else training
        if key and isinstance(logs[key], numbers.Real):  # reading a tensor would wait for the GPU
            _annotations.label("loss", float(logs[key]))
        joules = _annotations.joules_per_token() if training else None
        if joules is not None:
            logs["joules_per_token"] = joules


def _precision(trainer: Any) -> str | None:
    mixed = trainer.accelerator.mixed_precision
    if mixed != "no":
        return str(mixed)
    if trainer.args.bf16 or trainer.args.fp16:
        return "bf16" if trainer.args.bf16 else "fp16"
    return PRECISIONS.get(str(getattr(trainer.model, "dtype", None)))


def _describe(trainer: Any) -> Labels:
    return {
        "precision": _precision(trainer),
        "batch": trainer.get_total_train_batch_size(trainer.args),
        **describe_model(trainer.model),
    }


def _count(trainer: Any, args: Any, kwargs: Any) -> float:
    """Ranks that split a model, or the attention over a sequence, are given the same batch."""
    inputs = args[1] if len(args) > 1 else kwargs["inputs"]
    ids = inputs.get("input_ids") if hasattr(inputs, "get") else None
    tokens: float = 0 if ids is None else ids.numel()
    for name in ("get_tp_size", "get_cp_size"):
        tokens /= getattr(trainer, name, lambda: 1)()
    return tokens


def install(module: Any) -> None:
    if not _annotations.Session.active:
        return
    hooks = TrainerHooks(_describe, training="loss", evaluation="eval_loss")
    step, log = hooks.counting(module.Trainer.training_step, _count), module.Trainer.log

    @functools.wraps(log)
    def add_and_log(trainer: Any, logs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        hooks.guarded(hooks.before_log, logs)
        return log(trainer, logs, *args, **kwargs)

    module.Trainer.training_step, module.Trainer.log = step, add_and_log
