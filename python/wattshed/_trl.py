"""Hooks for TRL's GRPOTrainer: marks its rollouts, and under `--steer` generates them in waves.

TRL builds the batch and group sizes into its sampler and its rewards, so those are never touched.
Only the call that turns a list of prompts into a list of completions is cut up.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any

from . import _notes, _waves
from ._job import stand_aside

_PARAMETERS = ["self", "prompt_ids", "images", "multimodal_fields"]


# Each of these three calls `generate` with one part of the batch that is in its own arguments.
def _ask_model(
    generate: Any, part: slice, prompts: Any, images: Any, fields: Any, *more: Any, **options: Any
) -> Any:
    fields = {name: values[part] for name, values in fields.items()}
    return generate(prompts[part], images, fields, *more, **options)


def _ask_server(generate: Any, part: slice, prompts: Any, **options: Any) -> Any:
    """A server is sent each prompt once for all its group, so any cut is between groups."""
    if options.get("features"):
        options["features"] = options["features"][part]
    return generate(prompts=prompts[part], **options)


def _ask_engine(generate: Any, part: slice, prompts: Any, **options: Any) -> Any:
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
        return getattr(trainer.vllm_generation, "vllm_client", None), _ask_server
    return trainer.vllm_generation.llm, _ask_engine


def _is_only_text(arguments: Any) -> bool:
    """The processor of a model that can see gives text fields too, with a row for each prompt."""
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

    def give_up(self, error: Exception) -> None:
        if not self._failed:
            stand_aside(error)
        self._failed = True

    def _propose(self, trainer: Any, arguments: Any) -> tuple[int, int]:
        """Gives the size of a wave and of the batch. An evaluation keeps the size that it finds."""
        served = _is_served(trainer)
        sequences = len(arguments["prompt_ids"]) * (
            trainer.accelerator.num_processes if served else 1
        )
        size = self._size
        if trainer.model.training:
            size = _notes.batch_begin(
                sequences,
                granule=trainer.num_generations if served else 1,
                last_concurrency=self._size,
                served=served,
            ).concurrency
        if self._steers and not trainer.use_vllm and not _is_only_text(arguments):
            raise NotImplementedError("a batch with images can be cut only under vLLM")
        if trainer.use_vllm:
            _find_backend(trainer)  # so that one which is missing shows before the ranks agree
        return size, sequences

    def choose_waves(self, trainer: Any, arguments: Any) -> int:
        """Later turns of a conversation stay whole: ranks do not all take the same number."""
        if not self.batch_is_new:
            return 1
        self.batch_is_new = False
        size, sequences = _waves.WHOLE, len(arguments["prompt_ids"])
        try:
            size, sequences = self._propose(trainer, arguments)
        except Exception as error:
            self.give_up(error)
        if not self._steers:
            return 1
        size, waves = self._agreement.reach(_waves.WHOLE if self._failed else size, sequences)
        if trainer.model.training:
            self._size = size
        return waves

    def _in_waves(self, waves: int, ask: Any, prompts: Any, *more: Any, **options: Any) -> Any:
        parts = [ask(part, prompts, *more, **options) for part in _waves.cut(len(prompts), waves)]
        try:
            return _waves.join(parts)
        except TypeError as error:  # which all ranks meet alike, so they stay in step
            self.give_up(error)
        return ask(slice(None), prompts, *more, **options)

    def generate(self, waves: int, turn: Callable[..., Any], call: inspect.BoundArguments) -> Any:
        trainer, *arguments = call.args
        if not trainer.use_vllm:
            ask = functools.partial(_ask_model, functools.partial(turn, trainer))
            return self._in_waves(waves, ask, *arguments, **call.kwargs)
        # Below TRL's wrapper of vLLM, which wakes the engine and gathers from ranks only once.
        backend, ask_backend = _find_backend(trainer)
        if backend is None:
            return turn(*call.args, **call.kwargs)
        ask = functools.partial(ask_backend, backend.generate)
        with _replacing(backend, functools.partial(self._in_waves, waves, ask)):
            return turn(*call.args, **call.kwargs)

    def count(self, trainer: Any, result: Any) -> None:
        try:
            if trainer.model.training and not _notes.Notes.counted_by_script:
                _notes.label("tokens", "local")
                _notes.count_tokens(sum(map(len, result[0])))
        except Exception as error:
            self.give_up(error)


def install(module: Any) -> None:
    if not _notes.Notes.wanted:
        return
    hooks, trainer_class = _Hooks(), module.GRPOTrainer
    generate_batch, generate_turn = trainer_class._generate, trainer_class._generate_single_turn
    signature = inspect.signature(generate_turn)
    if list(signature.parameters)[: len(_PARAMETERS)] != _PARAMETERS:
        raise TypeError("its GRPOTrainer generates in a way that is not known")

    @functools.wraps(generate_batch)
    def mark_batch(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        hooks.batch_is_new = getattr(trainer, "rollout_func", None) is None
        with _notes.phase("rollout"):
            return generate_batch(trainer, *args, **kwargs)

    @functools.wraps(generate_turn)
    def steer_turn(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        call = signature.bind(trainer, *args, **kwargs)
        waves = hooks.choose_waves(trainer, call.arguments)
        if waves == 1:
            result = generate_turn(trainer, *args, **kwargs)
        else:
            result = hooks.generate(waves, generate_turn, call)
        hooks.count(trainer, result)
        return result

    trainer_class._generate, trainer_class._generate_single_turn = mark_batch, steer_turn
