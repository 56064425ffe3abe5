"""Hooks for PyTorch itself, which serve every job without a pipeline.

They are the global optimizer hooks, and wrappers around the call into the autograd engine and the
DataLoader's iterator. Nothing touches a module, and torch.compile either traces a hook to nothing
or is told to skip it.
"""

from __future__ import annotations

import functools
import os
import threading
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from . import _annotations, _loaders, _pausing, _phases
from ._compiler import autograd_is_compiled, is_traced, uncompiled
from ._graphs import Graphs
from ._loop import Loop
from ._watcher import Watcher

_loop = (_pausing.PausedLoop if _pausing.holds_budget() else Loop)(_loaders.sizes)
_graphs = Graphs(_loop)

# Held through the outermost backward pass, since checkpointing runs others within it, on any
# thread. Nobody waits for it: what happens while it is held is simply not marked.
_backward_lock = threading.Lock()


@uncompiled
def _mark_outside_backward(*call: Any) -> None:
    if _backward_lock.acquire(blocking=False):
        try:
            _loop.guarded(*call)
        finally:
            _backward_lock.release()


@uncompiled
def _before_optimizer(optimizer: Any, args: Any, kwargs: Any) -> None:
    if not is_traced():
        has_closure = callable(args[1] if len(args) > 1 else kwargs.get("closure"))
        _mark_outside_backward(_loop.before_optimizer, optimizer, has_closure)


@uncompiled
def _after_optimizer(optimizer: Any, args: Any, kwargs: Any) -> None:
    if is_traced():
        # The compiler repeats an assignment each time that its graph has run.
        _loop.compiled_optimizer_ran = True
    elif _loop.capturing:
        _graphs.add_optimizer(optimizer)
    else:
        _phases.after_optimizer(optimizer)
        _mark_outside_backward(_loop.after_optimizer, optimizer)


@uncompiled
def _end_pass() -> None:
    _loop.guarded(_loop.end)


@uncompiled
def _queue_end_of_pass(gradients: Any) -> None:
    """DDP and FSDP wait for other ranks in callbacks, which the engine runs last and in order.

    One that is queued from the graph's root comes first. It runs on the caller's stream while the
    caller waits, so it may mark from whichever thread it is on.
    """
    torch.autograd.Variable._execution_engine.queue_callback(_end_pass)


def _begin_backward(args: Any, handles: list[Any]) -> None:
    root = args[0] if args else None
    while isinstance(root, (tuple, list)):
        root = root[0] if root else None
    _loop.before_backward(root)
    # Compiled autograd would trace the hook into its graph.
    if _loop.ranks > 1 and _loop.current and not autograd_is_compiled():
        node = getattr(root, "grad_fn", None)
        if node is not None:
            handles.append(node.register_prehook(_queue_end_of_pass))


def _end_backward(handles: list[Any]) -> None:
    for handle in handles:
        handle.remove()
    _loop.after_backward()


def as_backward(function: Any) -> Any:
    """Wraps a function that runs the autograd engine from the roots in its first argument."""

    @uncompiled
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        # torch.autograd.grad comes this way too, as part of a loss.
        is_pass = kwargs.get("accumulate_grad", True) and not is_traced()
        if not (is_pass and _backward_lock.acquire(blocking=False)):
            return function(*args, **kwargs)
        handles: list[Any] = []
        try:
            _phases.before_backward()
            _loop.guarded(_begin_backward, args, handles)
            return function(*args, **kwargs)
        finally:
            _loop.guarded(_end_backward, handles)
            _backward_lock.release()

    return wrapper


def _label_node_share() -> None:
    """A budget must be divided among the job's nodes before the first step."""
    here, in_all = (os.environ.get(name, "") for name in ("LOCAL_WORLD_SIZE", "WORLD_SIZE"))
    if here.isdecimal() and in_all.isdecimal() and 0 < int(here) < int(in_all):
        _annotations.label("node_share", int(here) / int(in_all))


def install(_: Any) -> None:
    _label_node_share()
    uncompiled(Watcher.find_spec)  # compiled code may import something after a graph break
    # torch.autograd.backward cannot be wrapped, since torch.compile knows it by its identity.
    engine = as_backward(torch.autograd._engine_run_backward)
    _graphs.install()
    torch.autograd._engine_run_backward = torch.autograd.graph._engine_run_backward = engine
    register_optimizer_step_pre_hook(_before_optimizer)
    register_optimizer_step_post_hook(_after_optimizer)
    _loaders.install_for_torch()
    _phases.install_for_torch()
    if isinstance(_loop, _pausing.PausedLoop):
        _loop.install()
