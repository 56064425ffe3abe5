"""Describes how a job is set up, in labels whose keys start with `setup.`.

The model is known by the autograd graph of its first backward pass. That shows the shape and the
type of each matrix product as it really ran, under any wrapper or autocast, and needs no hook on a
module. Only shapes and types are read. What the graph does not show gets no label.
"""

from __future__ import annotations

import atexit
import os
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any, ClassVar

import torch

from . import _annotations, _provider
from ._job import warn_disabled

MAX_NODES = 50_000

# FP8 needs both of a weight's dimensions to be multiples of 16, and gains only if both are large.
FP8_MULTIPLE, FP8_LEAST = 16, 1024

PRECISIONS = {"torch.bfloat16": "bf16", "torch.float16": "fp16", "torch.float32": "fp32"}

_PRODUCTS = ("MmBackward0", "AddmmBackward0")


class Facts:
    """What the hooks of a framework know, and PyTorch's cannot see."""

    framework: ClassVar[str] = ""
    tf32: ClassVar[bool] = False  # the trainer turns it on, though only where it finds a real GPU
    forbids_fusing: ClassVar[bool] = False
    has_cuda_graph: ClassVar[bool] = False


def label(key: str, value: object) -> None:
    _annotations.label(f"setup.{key}", value)


def name_framework(name: str) -> None:
    """The outermost framework is the first to say so."""
    if not Facts.framework:
        Facts.framework = name
        label("framework", name)


def note_cuda_graph() -> None:
    """A script captures one only after some steps, and so perhaps after the report."""
    Facts.has_cuda_graph = True
    label("compiled", "yes")


def _count_compiled_graphs() -> int:
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return int(counters.get("stats", {}).get("unique_graphs", 0))


def _note_later_graphs(earlier: int) -> None:
    if _count_compiled_graphs() > earlier:
        label("compiled", "yes")


def _nodes_from(root: Any) -> Iterator[Any]:
    nodes = [each for each in [getattr(root, "grad_fn", None)] if each is not None]
    seen = {*nodes, None}
    for node in nodes:
        yield node
        for earlier, _ in node.next_functions if len(nodes) < MAX_NODES else ():
            if earlier not in seen:
                seen.add(earlier)
                nodes.append(earlier)


def _input_shapes(node: Any) -> list[tuple[int, ...]]:
    """An input that needs no gradient has an empty one."""
    inputs = (earlier and earlier._input_metadata[at] for earlier, at in node.next_functions)
    return [() if not each or each.is_nested_tensor else tuple(each.shape) for each in inputs]


def _weight_of_product(node: Any) -> tuple[str, int, int]:
    """Its type and dimensions. A frozen weight is not in the graph, but its input is."""
    output = node._input_metadata[0]
    *_, left, right = _input_shapes(node)
    return str(output.dtype), right[0] if right else left[1] if left else 0, output.shape[1]


def _weights_in_compiled(node: Any) -> Iterator[tuple[str, int, int]]:
    """A compiled graph is one node. It saves the weights of its products, but not of embeddings."""
    matrices = [sorted(shape) for shape in _input_shapes(node) if len(shape) == 2]
    saved: list[Any] = [getattr(each, "data", None) for each in node._raw_saved_tensors]
    saved = [each for each in saved if isinstance(each, torch.Tensor) and each.is_floating_point()]
    # Under autocast it may save a weight as it was, and cast it again.
    narrowest = min((each.dtype for each in saved), key=lambda dtype: dtype.itemsize, default=None)
    for each in saved:
        if sorted(each.shape) in matrices:
            matrices.remove(sorted(each.shape))
            yield str(narrowest), each.shape[0], each.shape[1]


def _tf32_off_by() -> str | None:
    """None if TF32 is on. Reading the older setting raises once a script has used the newer."""
    if os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
        return "environment"
    matmul = torch.backends.cuda.matmul
    precision = getattr(matmul, "fp32_precision", None) or ("tf32" if matmul.allow_tf32 else "none")
    if precision == "none":
        return None if Facts.tf32 else "default"
    return "script" if precision == "ieee" else None


def _unfused_name(optimizer: Any) -> str | None:
    """Plain SGD is one kernel already, and an optimizer on the CPU was put there on purpose."""
    kinds = (torch.optim.AdamW, torch.optim.Adam, torch.optim.SGD)
    kind = next((each for each in kinds if isinstance(optimizer, each)), None)
    for group in optimizer.param_groups if kind else ():
        has_state = group.get("momentum", 1) != 0
        if "fused" not in group or group["fused"] or group.get("differentiable") or not has_state:
            continue
        if group["params"] and all(map(_suits_fusing, group["params"])):
            return kind and kind.__name__
    return None


def _suits_fusing(parameter: Any) -> bool:
    is_sparse = parameter.grad is not None and parameter.grad.is_sparse
    return (
        parameter.is_floating_point() and _provider.may_be_gpu(parameter.device) and not is_sparse
    )


class Setup:
    """Is shown a loop's first steps, and then reports once. An error costs only its own labels."""

    def __init__(self) -> None:
        self._done = not _annotations.Session.active
        self._has_graph = self._compiled = False
        self._products: Counter[str] = Counter()  # weights, by the type that they compute in
        self._convolved = self._suited = 0  # weights in convolutions, and in products that suit FP8
        self._trained: dict[int, int] = {}  # weights, by the id of their optimizer
        self._unfused: str | None = None

    def _guarded(self, method: Any, *arguments: Any) -> None:
        try:
            if not self._done:
                method(*arguments)
        except Exception as error:
            self._done = True
            warn_disabled("describing the job's setup", error)

    def before_backward(self, root: Any) -> None:
        if not self._has_graph and _provider.may_be_gpu(getattr(root, "device", None)):
            self._has_graph = True
            self._guarded(self._read_graph, root)

    def before_optimizer(self, optimizer: Any) -> None:
        """One that is compiled never comes here."""
        if id(optimizer) not in self._trained:
            self._guarded(self._read_optimizer, optimizer)

    def report(self) -> None:
        self._guarded(self._report)
        self._done = True

    def _read_graph(self, root: Any) -> None:
        self._compiled = _count_compiled_graphs() > 0
        for node in _nodes_from(root):
            name = node.name()
            if name in _PRODUCTS:
                self._add_product(*_weight_of_product(node))
            elif name == "ConvolutionBackward0":
                self._convolved += max(torch.Size(_input_shapes(node)[1]).numel(), 1)
            elif name == "CompiledFunctionBackward":
                for weight in _weights_in_compiled(node):
                    self._add_product(*weight)
                self._convolved += sum(
                    torch.Size(shape).numel() for shape in _input_shapes(node) if len(shape) == 4
                )

    def _add_product(self, dtype: str, rows: int, columns: int) -> None:
        self._products[dtype] += rows * columns
        fits = rows % FP8_MULTIPLE == columns % FP8_MULTIPLE == 0 and dtype in PRECISIONS
        self._suited += rows * columns if fits and min(rows, columns) >= FP8_LEAST else 0

    def _read_optimizer(self, optimizer: Any) -> None:
        shapes = (each.shape for group in optimizer.param_groups for each in group["params"])
        self._trained[id(optimizer)] = sum(shape.numel() for shape in shapes)
        self._unfused = self._unfused or _unfused_name(optimizer)

    def _report(self) -> None:
        name_framework("pytorch")
        if self._unfused and not Facts.forbids_fusing:
            label("unfused_optimizer", self._unfused)
        weights = sum(self._products.values()) + self._convolved
        if not weights:
            return
        self._report_compiler()
        for dtype, count in self._products.most_common(1):
            if 2 * count > weights and dtype in PRECISIONS:
                self._report_products(PRECISIONS[dtype])
        # Layers that are FP8 or quantised already are not in the graph as products.
        label("fp8_share", f"{self._suited / max([weights, *self._trained.values()]):.2f}")

    def _report_products(self, precision: str) -> None:
        off_by = _tf32_off_by() if precision == "fp32" else None
        label("products", "tf32" if precision == "fp32" and not off_by else precision)
        if off_by:
            label("tf32_off_by", off_by)

    def _report_compiler(self) -> None:
        """A script may compile its model after some steps, or compile only its optimizer."""
        graphs = _count_compiled_graphs()
        compiled = self._compiled or Facts.has_cuda_graph or (graphs and self._trained)
        label("compiled", "yes" if compiled else "no")
        atexit.register(_note_later_graphs, graphs)
