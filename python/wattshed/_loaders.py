"""Hooks for PyTorch's and accelerate's data loaders, which read each batch's size and work.

They run on whichever thread fetches, hold no reference to a batch, and do nothing in a worker.
"""

from __future__ import annotations

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch import Tensor
from torch.utils.data import dataloader, get_worker_info
from torch.utils.weak import WeakIdKeyDictionary

from . import _phases
from ._annotations import Session
from ._batches import MAX_DEPTH, MAX_FIELDS, NO_WORK, Work, scaled, total, work_of
from ._compiler import is_traced, swap_compiler, uncompiled
from ._counts import counter
from ._job import warn_disabled
from ._sizes import UNKNOWN, Reader, Size, Sizes

sizes = Sizes()

# The work of each batch that accelerate has moved to its device, by the batch's inputs.
_moved = WeakIdKeyDictionary()


class _Thread(threading.local):
    fetching = False  # a loader that another reads from hands nothing to the script
    relay: _Relay | None = None  # that is fetching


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


def work_in(batch: Any) -> Work:
    """The work of a batch that a loader has handed to a trainer, on any device."""
    inputs = _inputs_of(batch, MAX_DEPTH)
    work: Work | None = None if inputs is None else _moved.get(inputs)
    return work_of(batch) if work is None else work


class _Relay:
    """Reads the batches that one of accelerate's loaders takes in, before it moves them to the GPU.

    A dispatcher takes in all ranks' batches on the first rank, which so counts for its whole node.
    """

    def __init__(self, loader: Any) -> None:
        self.base = getattr(loader, "base_dataloader", loader)
        self._works: deque[Work] = deque()
        self._parts = 1  # batches taken in for each that is handed over
        self._share = 1.0
        self._is_counted_by_first = False
        if hasattr(loader, "split_batches"):
            ranks, copies = loader.state.num_processes, getattr(loader, "submesh_tp", None)
            here = int(os.environ.get("LOCAL_WORLD_SIZE") or ranks)
            self._parts = 1 if loader.split_batches or copies else ranks
            self._share = here if copies else here / ranks
            self._is_counted_by_first = 0 < loader.state.process_index < here
        self._to_skip = self._parts * loader.skip_batches

    @uncompiled
    def advance(self, batches: Iterator[Any]) -> Any:
        outer, _thread.relay = _thread.relay, self
        try:
            return next(batches)
        finally:
            _thread.relay = outer

    def take_in(self, batch: Any) -> None:
        if self._to_skip:
            self._to_skip -= 1
        else:
            self._works.append(work_of(batch))

    def hand_over(self, batch: Any) -> Work:
        parts = [self._works.popleft() for _ in range(min(self._parts, len(self._works)))]
        if parts:
            work = scaled(total(parts), self._share)
        else:
            work = NO_WORK if self._is_counted_by_first else work_of(batch)
        inputs = _inputs_of(batch, MAX_DEPTH)
        if inputs is not None:
            _moved[inputs] = work
        return work


def _work_or_samples(batch_size: int | None, batch: Any) -> Work:
    """A batch of any other kind is taken to be full."""
    if counter.by_trainer or not Session.active:
        return NO_WORK
    work = work_of(batch)
    return work if work[2] else (0, 0, batch_size or 0)


def _read(reader: Reader, batch: Any) -> None:
    sizes.add(reader, size_of(batch), reader.work_of(batch))
    if counter.held:
        counter.release()


@uncompiled
def _guarded(function: Callable[..., Any], *arguments: Any) -> Any:
    compiler = swap_compiler(None)
    try:
        return None if _Hooks.failed else function(*arguments)
    except Exception as error:
        _Hooks.failed = True
        warn_disabled("reading batches' sizes", error)
        return None
    finally:
        swap_compiler(compiler)


@uncompiled
def _reader_of(loader: Any, read: Callable[[Any], Work]) -> Reader | None:
    return Reader(loader, read) if get_worker_info() is None else None


@uncompiled
def _fetch(reader: Reader | None, advance: Callable[[Any], Any], iterator: Any) -> Any:
    if reader is None or _thread.fetching or _Hooks.failed:
        return advance(iterator)
    _thread.fetching = True
    try:
        batch = _phases.fetch(advance, iterator)
    except StopIteration:
        if reader.source is not None:
            reader.source.exhausted = True
        raise
    finally:
        _thread.fetching = False
    _guarded(_read, reader, batch)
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
            read = functools.partial(_work_or_samples, loader.batch_size)
            iterator._wattshed_reader = _reader_of(loader, read)

    @uncompiled
    @functools.wraps(advance)
    def advance_and_read(iterator: Any) -> Any:
        if is_traced():
            return advance(iterator)
        reader = iterator._wattshed_reader
        # With persistent workers, one iterator is reset for each epoch.
        if reader is not None and not iterator._num_yielded:
            reader.source = None
        batch, relay = _fetch(reader, advance, iterator), _thread.relay
        if relay is not None and reader is not None and reader.loader() is relay.base:
            _guarded(relay.take_in, batch)
        return batch

    base._wattshed_reader = None
    base.__init__, base.__next__ = create_and_tag, advance_and_read


def _as_loader(iterate: Callable[[Any], Iterator[Any]]) -> Any:
    @uncompiled
    @functools.wraps(iterate)
    def iterate_and_read(loader: Any) -> Iterator[Any]:
        batches = iterate(loader)
        relay = None if is_traced() else _guarded(_Relay, loader)
        if relay is None:
            yield from batches
            return
        reader = _reader_of(loader, relay.hand_over)
        while True:
            try:
                yield _fetch(reader, relay.advance, batches)
            except StopIteration:
                return

    return iterate_and_read


def install(accelerate_loaders: Any) -> None:
    """These read a batch ahead, skip batches, or are sent theirs by another rank."""
    for name in ("DataLoaderShard", "DataLoaderDispatcher", "SkipDataLoader"):
        loader = getattr(accelerate_loaders, name)
        loader.__iter__ = _as_loader(loader.__iter__)
