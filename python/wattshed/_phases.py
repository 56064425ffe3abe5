"""Marks evaluations and checkpoints as phases, and times the wait for each training batch.

A trainer has methods for both phases. In a plain loop, a checkpoint is a call of a library's saving
function. An evaluation lasts while the model that is being trained is in evaluation mode, or while
batches are fetched without gradients. Only the thread that trains marks anything, so a checkpoint
that is written in the background costs nothing here either.
"""

from __future__ import annotations

import functools
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Literal

import torch

from . import _annotations
from ._compiler import is_traced, swap_compiler, uncompiled
from ._job import warn_disabled

# Timing a fetch in the stream takes two events, which a loader that is always quick is spared.
SLOW_FETCH_S = 1e-3
TIMED_FETCHES_PER_S = 8000  # that each second of a slow fetch pays for

# A loop that keeps training in evaluation mode uses that for something else.
MAX_FALSE_EVALUATIONS = 3

SAVING_FUNCTIONS = {
    "torch.distributed.checkpoint.state_dict_saver": ("save", "async_save"),
    "safetensors.torch": ("save_file", "save_model"),
}


class _State:
    def __init__(self) -> None:
        self.thread = 0  # that trains
        self.optimizer: Callable[[], Any] = lambda: None
        self.open: set[str] = set()  # the phases of wrapped functions that are under way
        self.timed_fetches = 0.0
        self.infers = True  # evaluations, since neither a trainer nor the script marks them
        self.inferred_from: Literal["mode", "loader"] | None = None  # the evaluation under way
        self.false_evaluations = 0
        self.switching = False  # a model's `train` is calling that of its parts


_state = _State()


@uncompiled
def _guarded(function: Callable[..., None], *arguments: Any) -> None:
    compiler = swap_compiler(None)
    try:
        function(*arguments)
    except Exception as error:
        _state.infers = False
        warn_disabled("finding evaluations", error)
    finally:
        swap_compiler(compiler)


def _mark(function: str, *arguments: Any) -> None:
    _annotations._call(function, *arguments, in_stream=True)


def _begin_evaluation(sign: Literal["mode", "loader"]) -> None:
    if _state.infers and not _state.open and _state.inferred_from is None:
        _state.inferred_from = sign
        _mark("ws_phase_begin", b"evaluation")


def _end_evaluation() -> None:
    if _state.inferred_from and threading.get_ident() == _state.thread:
        _state.inferred_from = None
        _mark("ws_phase_end")


def stop_inferring() -> None:
    """A trainer or a script that marks phases switches its model's mode for other reasons too."""
    _end_evaluation()
    _state.infers = False


@uncompiled
def before_backward() -> None:
    if _state.inferred_from:
        _guarded(_end_evaluation)
        _state.false_evaluations += 1
        _state.infers &= _state.false_evaluations < MAX_FALSE_EVALUATIONS
    _state.thread = threading.get_ident()


@uncompiled
def after_optimizer(optimizer: Any) -> None:
    _state.optimizer = weakref.ref(optimizer)


def _is_trained(model: Any) -> bool:
    groups = getattr(_state.optimizer(), "param_groups", ())
    trained = {id(each) for group in groups for each in group["params"] if each.requires_grad}
    return bool(trained) and trained.issubset(map(id, model.parameters()))


def _switch_mode(model: Any, training: bool) -> None:
    if training and _state.inferred_from and _is_trained(model):
        _end_evaluation()
    elif not training and model.training and _is_trained(model):
        _begin_evaluation("mode")


@uncompiled
def fetch(advance: Callable[[Any], Any], iterator: Any) -> Any:
    """Takes a loader's next batch."""
    trains = threading.get_ident() == _state.thread
    if trains and not torch.is_grad_enabled():
        return _fetch_to_evaluate(advance, iterator)
    if _state.inferred_from == "loader":
        _guarded(_end_evaluation)
    timed = trains and _state.timed_fetches >= 1 and not (_state.open or _state.inferred_from)
    if timed:
        _state.timed_fetches -= 1
        _guarded(_mark, "ws_input_begin")
    began_s = time.perf_counter()
    try:
        return advance(iterator)
    finally:
        took_s = time.perf_counter() - began_s
        if took_s > SLOW_FETCH_S:
            _state.timed_fetches += took_s * TIMED_FETCHES_PER_S
        if timed:
            _guarded(_mark, "ws_input_end")


@uncompiled
def _fetch_to_evaluate(advance: Callable[[Any], Any], iterator: Any) -> Any:
    _guarded(_begin_evaluation, "loader")
    try:
        return advance(iterator)
    except StopIteration:
        if _state.inferred_from == "loader":
            _guarded(_end_evaluation)
        raise


def _as_phase(name: str, function: Any, *, any_thread: bool) -> Any:
    @uncompiled
    @functools.wraps(function)
    def in_phase(*args: Any, **kwargs: Any) -> Any:
        if (
            is_traced()
            or name in _state.open
            or not (any_thread or threading.get_ident() == _state.thread)
        ):
            return function(*args, **kwargs)
        _state.open.add(name)
        _guarded(_mark, "ws_phase_begin", name.encode())
        try:
            return function(*args, **kwargs)
        finally:
            _guarded(_mark, "ws_phase_end")
            _state.open.discard(name)

    return in_phase


def wrap(name: str, owner: Any, *methods: str) -> None:
    """Makes a phase of each call of a trainer's methods."""
    for method in methods:
        setattr(owner, method, _as_phase(name, getattr(owner, method), any_thread=True))


def _wrap_saving(module: Any, name: str) -> None:
    setattr(module, name, _as_phase("checkpoint", getattr(module, name), any_thread=False))


def install_for_torch() -> None:
    if not _annotations.Session.active:
        return
    train = torch.nn.Module.train

    @uncompiled
    @functools.wraps(train)
    def train_and_mark(self: Any, mode: bool = True) -> Any:
        if is_traced() or _state.switching or not _state.infers:
            return train(self, mode)
        if threading.get_ident() == _state.thread:
            _guarded(_switch_mode, self, mode)
        _state.switching = True
        try:
            return train(self, mode)
        finally:
            _state.switching = False

    _annotations.Session.before_phase = stop_inferring
    torch.nn.Module.train = train_and_mark
    # TorchScript knows torch.save by its identity. Pickling a tensor does not come this way.
    _wrap_saving(torch.serialization, "_save")
    os.register_at_fork(after_in_child=lambda: _State.__init__(_state))


def install(module: Any) -> None:
    for name in SAVING_FUNCTIONS[module.__name__] if _annotations.Session.active else ():
        _wrap_saving(module, name)
