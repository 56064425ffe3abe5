"""Hooks for TRL's GRPOTrainer: marks its rollouts, and under `--steer` generates them in waves.

A wave is one part of a batch. Generating the parts one after another draws less power than
generating them all at once. TRL builds the batch and group sizes into its sampler and its rewards,
so those never change. Only the call that turns prompts into completions is split.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any

from . import _annotations, _waves
from ._job import warn_disabled

_PARAMETERS = ["self", "prompt_ids", "images", "multimodal_fields"]


# Each of these three calls `generate` with one part of the batch, in its backend's form.
def _call_model(
    generate: Any, part: slice, prompts: Any, images: Any, fields: Any, *more: Any, **options: Any
) -> Any:
    fields = {name: values[part] for name, values in fields.items()}
    return generate(prompts[part], images, fields, *more, **options)


def _call_server(generate: Any, part: slice, prompts: Any, **options: Any) -> Any:
    """A server is sent each prompt once for all its group, so no group can be split."""
    if options.get("features"):
        options["features"] = options["features"][part]
    return generate(prompts=prompts[part], **options)


def _call_engine(generate: Any, part: slice, prompts: Any, **options: Any) -> Any:
    return generate(prompts[part], **options)


@contextlib.contextmanager
def _replacing(backend: Any, generate: Callable[..., Any]) -> Iterator[None]:
    shadowed, usual = "generate" in vars(backend), backend.generate
    backend.generate = generate
    try:
        yield
    finally:
        if shadowed:
            backend.generate = usual
        else:
            del backend.generate


def _is_served(trainer: Any) -> bool:
    return bool(trainer.use_vllm and trainer.vllm_generation.mode == "server")


def _find_backend(trainer: Any) -> tuple[Any, Callable[..., Any]]:
    """With a server, only the main process has a client."""
    if _is_served(trainer):
        return getattr(trainer.vllm_generation, "vllm_client", None), _call_server
    return trainer.vllm_generation.llm, _call_engine


def _is_only_text(arguments: Any) -> bool:
    """The processor of a vision model returns text fields too, with a row for each prompt."""
    count = len(arguments["prompt_ids"])
    return not arguments["images"] and all(
        isinstance(rows, list) and len(rows) == count
        for rows in arguments["multimodal_fields"].values()
    )


class _Hooks:
    def __init__(self) -> None:
        self._steers = bool(os.environ.get("WATTSHED_STEER"))
        self._agreement = _waves.Agreement()
        self._size = 0  # of the latest training batch's waves
        self._failed = False
        self.batch_is_new = False

    def disable(self, error: Exception) -> None:
        if not self._failed:
            warn_disabled("generating in waves and counting completions", error)
        self._failed = True

    def _propose(self, trainer: Any, arguments: Any) -> tuple[int, int]:
        """Returns the sizes of a wave and of the batch. An evaluation reuses the last wave size."""
        served = _is_served(trainer)
        sequences = len(arguments["prompt_ids"]) * (
            trainer.accelerator.num_processes if served else 1
        )
        size = self._size
        if trainer.model.training:
            size = _annotations.batch_begin(
                sequences,
                granule=trainer.num_generations if served else 1,
                last_concurrency=self._size,
                served=served,
            ).concurrency
        if self._steers and not trainer.use_vllm and not _is_only_text(arguments):
            raise NotImplementedError("a batch with images can be split only under vLLM")
        if trainer.use_vllm:
            _find_backend(trainer)  # raises now if it is missing, before the ranks agree
        return size, sequences

    def choose_waves(self, trainer: Any, arguments: Any) -> int:
        """Only a conversation's first turn is split, since ranks differ in how many follow."""
        if not self.batch_is_new:
            return 1
        self.batch_is_new = False
        size, sequences = _waves.WHOLE, len(arguments["prompt_ids"])
        try:
            size, sequences = self._propose(trainer, arguments)
        except Exception as error:
            self.disable(error)
        if not self._steers:
            return 1
        size, waves = self._agreement.reach(_waves.WHOLE if self._failed else size, sequences)
        if trainer.model.training:
            self._size = size
        return waves

    def _in_waves(
        self, waves: int, generate_part: Any, prompts: Any, *more: Any, **options: Any
    ) -> Any:
        parts = [
            generate_part(part, prompts, *more, **options)
            for part in _waves.split(len(prompts), waves)
        ]
        try:
            return _waves.join(parts)
        except TypeError as error:  # every rank gets this error, so they stay in step
            self.disable(error)
        return generate_part(slice(None), prompts, *more, **options)

    def generate(self, waves: int, turn: Callable[..., Any], call: inspect.BoundArguments) -> Any:
        trainer, *arguments = call.args
        if not trainer.use_vllm:
            generate_part = functools.partial(_call_model, functools.partial(turn, trainer))
            return self._in_waves(waves, generate_part, *arguments, **call.kwargs)
        # Splitting below TRL's wrapper of vLLM lets it wake the engine and gather only once.
        backend, call_backend = _find_backend(trainer)
        if backend is None:
            return turn(*call.args, **call.kwargs)
        generate_part = functools.partial(call_backend, backend.generate)
        with _replacing(backend, functools.partial(self._in_waves, waves, generate_part)):
            return turn(*call.args, **call.kwargs)

    def count(self, trainer: Any, result: Any, is_first_turn: bool) -> None:
        """Completions have no padding. A conversation's later turns are not new samples."""
        try:
            if trainer.model.training and not _annotations.Session.script_counts_tokens:
                _annotations.label("tokens", "local")
                tokens = sum(map(len, result[0]))
                _annotations.count_tokens(tokens, tokens, len(result[0]) if is_first_turn else 0)
        except Exception as error:
            self.disable(error)


def install(module: Any) -> None:
    if not _annotations.Session.active:
        return
    hooks, trainer_class = _Hooks(), module.GRPOTrainer
    generate_batch, generate_turn = trainer_class._generate, trainer_class._generate_single_turn
    signature = inspect.signature(generate_turn)
    if list(signature.parameters)[: len(_PARAMETERS)] != _PARAMETERS:
        raise TypeError("its GRPOTrainer generates in a way that is not known")

    @functools.wraps(generate_batch)
    def mark_batch(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        hooks.batch_is_new = getattr(trainer, "rollout_func", None) is None
        with _annotations.phase("rollout"):
            return generate_batch(trainer, *args, **kwargs)

    @functools.wraps(generate_turn)
    def steer_turn(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        call = signature.bind(trainer, *args, **kwargs)
        is_first_turn = hooks.batch_is_new
        waves = hooks.choose_waves(trainer, call.arguments)
        if waves == 1:
            result = generate_turn(trainer, *args, **kwargs)
        else:
            result = hooks.generate(waves, generate_turn, call)
        hooks.count(trainer, result, is_first_turn)
        return result

    trainer_class._generate, trainer_class._generate_single_turn = mark_batch, steer_turn
