"""Hooks for PyTorch's and accelerate's data loaders, which read each batch's size from its shape.

They run on whichever thread fetches, hold no reference to a batch, and do nothing in a worker.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch import Tensor
from torch.utils.data import dataloader, get_worker_info

from ._compiler import is_traced, swap_compiler, uncompiled
from ._job import warn_disabled
from ._sizes import UNKNOWN, Reader, Size, Sizes

# A longer list holds samples that have not been collated, and no one of them gives the size.
MAX_FIELDS = 16
MAX_DEPTH = 3

sizes = Sizes()


class _Thread(threading.local):
    fetching = False  # a loader that another reads from hands nothing to the script


class _Hooks:
    failed = False


_thread = _Thread()


def _inputs_of(batch: Any, depth: int) -> Any:
    """`input_ids`, or else the first tensor with rows and columns, or else the first tensor."""
    if isinstance(batch, Tensor):
        return batch
    if isinstance(batch, (list, tuple)):
        fields: Any = batch if len(batch) <= MAX_FIELDS else ()
    elif isinstance(batch, Mapping):
        fields = [batch["input_ids"]] if "input_ids" in batch else batch.values()
    else:
        return None
    found = None
    for field in fields if depth else ():
        tensor = _inputs_of(field, depth - 1)
        if tensor is not None and tensor.ndim > 1:
            return tensor
        found = tensor if found is None else found
    return found


def size_of(batch: Any) -> Size:
    inputs = batch.get("input_ids") if isinstance(batch, dict) else batch
    if not isinstance(inputs, Tensor):
        inputs = _inputs_of(batch, MAX_DEPTH)
    try:
        shape = inputs.shape
        tokens = shape.numel()
    except (AttributeError, RuntimeError, TypeError):  # there is no tensor, or it is a nested one
        return UNKNOWN
    return tokens, shape[0] if len(shape) > 1 else 0, shape


@uncompiled
def _reader_of(loader: Any) -> Reader | None:
    return Reader(loader) if get_worker_info() is None else None


@uncompiled
def _fetch(reader: Reader | None, advance: Callable[[Any], Any], iterator: Any) -> Any:
    if reader is None or _thread.fetching or _Hooks.failed:
        return advance(iterator)
    _thread.fetching = True
    try:
        batch = advance(iterator)
    except StopIteration:
        if reader.source is not None:
            reader.source.exhausted = True
        raise
    finally:
        _thread.fetching = False
    compiler = swap_compiler(None)
    try:
        sizes.add(reader, size_of(batch))
    except Exception as error:
        _Hooks.failed = True
        warn_disabled("reading batches' sizes", error)
    finally:
        swap_compiler(compiler)
    return batch


def install_for_torch() -> None:
    """Every DataLoader's iterator has this base, as has that of torchdata's stateful one."""
    base: Any = dataloader._BaseDataLoaderIter
    create, advance = base.__init__, base.__next__
    uncompiled(Reader.__init__)
    # A forked worker has no part in the job, even through an iterator that it inherits.
    os.register_at_fork(after_in_child=lambda: Sizes.__init__(sizes))

    @uncompiled
    @functools.wraps(create)
    def create_and_tag(iterator: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        create(iterator, loader, *args, **kwargs)
        if not is_traced() and isinstance(loader, dataloader.DataLoader):
            iterator._wattshed_reader = _reader_of(loader)

    @uncompiled
    @functools.wraps(advance)
    def advance_and_read(iterator: Any) -> Any:
        if is_traced():
            return advance(iterator)
        reader = iterator._wattshed_reader
        # With persistent workers, one iterator is reset for each epoch.
        if reader is not None and not iterator._num_yielded:
            reader.source = None
        return _fetch(reader, advance, iterator)

    base._wattshed_reader = None
    base.__init__, base.__next__ = create_and_tag, advance_and_read


def _as_loader(iterate: Callable[[Any], Iterator[Any]]) -> Any:
    @uncompiled
    @functools.wraps(iterate)
    def iterate_and_read(loader: Any) -> Iterator[Any]:
        batches = iterate(loader)
        if is_traced():
            yield from batches
            return
        reader = _reader_of(loader)
        while True:
            try:
                yield _fetch(reader, next, batches)
            except StopIteration:
                return

    return iterate_and_read


def install(accelerate_loaders: Any) -> None:
    """These read a batch ahead, skip batches, or are sent theirs by another rank."""
    for name in ("DataLoaderShard", "DataLoaderDispatcher", "SkipDataLoader"):
        loader = getattr(accelerate_loaders, name)
        loader.__iter__ = _as_loader(loader.__iter__)
