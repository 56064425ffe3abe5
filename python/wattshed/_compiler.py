"""Hides the hooks from torch.compile without importing it, which takes seconds."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch._guards import CompileContext

Function = TypeVar("Function", bound=Callable[..., Any])

_frames = torch._C._dynamo.eval_frame

# Sets the compiler that sees every call on this thread, or None, and returns the previous one.
swap_compiler: Callable[[Any], Any] = _frames.set_eval_frame


def uncompiled(function: Function) -> Function:
    """Has a function, but not its callees, run as it is when it is called after a graph break.

    torch.compiler.disable would break a graph that reaches the function.
    """
    if hasattr(_frames, "set_code_exec_strategy"):
        action = _frames._FrameAction
        strategy = _frames._FrameExecStrategy(action.SKIP, action.DEFAULT)
        _frames.set_code_exec_strategy(function.__code__, strategy)
    else:  # before PyTorch 2.7
        _frames.skip_code(function.__code__)
    return function


_compilation = uncompiled(CompileContext.try_get)


@uncompiled
def is_traced() -> bool:
    """Whether the caller is being compiled, and not run.

    A function that calls torch.compiler.is_compiling is compiled even if it holds no operation. So
    the compiler is told to call this one and keep the answer, and does not see what is in it.
    """
    return _compilation() is not None


is_traced._dynamo_marked_constant = True  # type: ignore[attr-defined]


def autograd_is_compiled() -> bool:
    module = sys.modules.get("torch._dynamo.compiled_autograd")
    return module is not None and bool(module.compiled_autograd_enabled)
