"""Hooks for PyTorch itself, which serve every job without a pipeline.

They are the global optimizer hooks, and a wrapper at the door of the autograd engine. Nothing
touches a module, and torch.compile either traces a hook to nothing or is told to pass it by.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from ._loop import Loop

_loop = Loop()

# Held for the outermost backward pass. Checkpointing runs others within it, on any thread.
_in_backward = threading.Lock()


def _uncompiled(*, with_callees: bool) -> Callable[[Any], Any]:
    """Stops torch.compile from compiling a function that is called after a graph break.

    torch.compiler.disable would break a graph that reaches the function, and is slow to import.
    """
    frames = torch._C._dynamo.eval_frame
    skip, default = frames._FrameAction.SKIP, frames._FrameAction.DEFAULT

    def decorate(function: Any) -> Any:
        strategy = frames._FrameExecStrategy(skip, skip if with_callees else default)
        frames.set_code_exec_strategy(function.__code__, strategy)
        return function

    return decorate


@_uncompiled(with_callees=True)
def _before_optimizer(optimizer: Any, args: Any, kwargs: Any) -> None:
    if not torch.compiler.is_compiling() and not _in_backward.locked():
        has_closure = any(map(callable, (*args[1:], *kwargs.values())))
        _loop.guarded(_loop.before_optimizer, optimizer, has_closure)


@_uncompiled(with_callees=True)
def _after_optimizer(optimizer: Any, args: Any, kwargs: Any) -> None:
    if not torch.compiler.is_compiling() and not _in_backward.locked():
        _loop.guarded(_loop.after_optimizer, optimizer)


@_uncompiled(with_callees=True)
def _end_pass() -> None:
    _loop.guarded(_loop.end)


@_uncompiled(with_callees=True)
def _queue_end_of_pass(gradients: Any) -> None:
    """DDP and FSDP wait for other ranks in callbacks, which the engine runs last and in order.

    One that is queued from the graph's root comes first. It runs on the caller's stream while the
    caller waits, so it may mark from whichever thread it is on.
    """
    torch.autograd.Variable._execution_engine.queue_callback(_end_pass)


def _autograd_is_compiled() -> bool:
    module = sys.modules.get("torch._dynamo.compiled_autograd")
    return module is not None and module.compiled_autograd_enabled


def _begin_backward(args: Any, handles: list[Any]) -> None:
    root = args
    while isinstance(root, (list, tuple)):
        root = next(iter(root), None)
    _loop.before_backward(getattr(root, "device", None))
    node = getattr(root, "grad_fn", None)
    # Compiled autograd would trace the hook into its graph.
    if _loop.current and _loop.ranks > 1 and node is not None and not _autograd_is_compiled():
        handles.append(node.register_prehook(_queue_end_of_pass))


@_uncompiled(with_callees=True)
def _enter_backward(args: Any) -> list[Any] | None:
    """Gives the handles of the hooks that it added, or None if this is no pass of its own."""
    if torch.compiler.is_compiling() or not _in_backward.acquire(blocking=False):
        return None
    handles: list[Any] = []
    _loop.guarded(_begin_backward, args, handles)
    return handles


@_uncompiled(with_callees=True)
def _leave_backward(handles: list[Any]) -> None:
    for handle in handles:
        handle.remove()
    _loop.guarded(_loop.after_backward)
    _in_backward.release()


def as_backward(function: Any) -> Any:
    """Wraps a function that runs the autograd engine from the roots in its first argument."""

    @_uncompiled(with_callees=False)
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        # torch.autograd.grad comes this way too, as part of a loss.
        handles = _enter_backward(args) if kwargs.get("accumulate_grad", True) else None
        try:
            return function(*args, **kwargs)
        finally:
            if handles is not None:
                _leave_backward(handles)

    return wrapper


def install(_: Any) -> None:
    # Below torch.autograd.backward, which torch.compile knows by its identity.
    engine = as_backward(torch.autograd._engine_run_backward)
    torch.autograd._engine_run_backward = torch.autograd.graph._engine_run_backward = engine
    register_optimizer_step_pre_hook(_before_optimizer)
    register_optimizer_step_post_hook(_after_optimizer)
