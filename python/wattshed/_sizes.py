"""Matches the batches that loaders hand over with a loop's microbatches, to give their sizes early.

The hooks see only fetches and backward passes. Where a loader has handed over just as many batches
as the passes have used, counting settles the match. Otherwise it cannot tell a batch that was
prefetched from one that was skipped. Then each recent batch is a candidate, until only one of them
goes on agreeing with the shapes in the autograd graphs. A match is checked against the graph again
whenever the loader gets further ahead, and its sizes are withdrawn if it turns out to be wrong.

The match also says which batches to count as trained on. Without one, a step is taken to train on
the oldest batches of the loader that it is in the middle of.
"""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch import is_grad_enabled

from ._batches import Work, total
from ._job import Job

# A batch's tokens, its sequences, and the shape of the tensor that they were read from.
Size = tuple[int, int, tuple[int, ...]]
UNKNOWN: Size = (0, 0, ())

MAX_SOURCES = 8
MAX_BATCHES = 512  # that are remembered of each source
MAX_PREFETCHED = 8  # steps; a loader that is further ahead has had its batches skipped

MAX_NODES = 200  # that are read of a graph, from the loss back
CHECKS = 3  # passes whose graphs are read after something unusual
CHECK_EVERY = 32  # passes, while the loader is ahead

# A job whose graphs never settle the match has only this many of them read in each period.
SEARCHES, SEARCH_PERIOD = 32, 512


def _leading_dimensions(root: Any) -> Iterator[tuple[int, ...]]:
    """Yields the first dimension, and the first two, of the tensors that led to a loss."""
    node = getattr(root, "grad_fn", None)
    nodes, seen = [node], {node, None}
    for count, node in enumerate(nodes):
        if node is None or count == MAX_NODES:
            return
        for output in getattr(node, "_input_metadata", ()):
            if not output.is_nested_tensor:
                shape = tuple(output.shape)
                yield shape[:1]
                yield shape[:2]
        for earlier, _ in node.next_functions:
            if earlier not in seen:
                seen.add(earlier)
                nodes.append(earlier)


class Reader:
    """Stands for one iterator over a loader, and lives just as long."""

    def __init__(self, loader: Any, work_of: Callable[[Any], Work]) -> None:
        self.loader = weakref.ref(loader)  # which is one object for all the loader's readers
        self.source: Source | None = None  # from its first batch on
        self.work_of: Callable[[Any], Work] = work_of


class Source:
    """The batches of one loader in order, through as many epochs as follow on without a gap."""

    def __init__(self, reader: Reader, passes: int) -> None:
        self.loader = reader.loader
        self.reader = weakref.ref(reader)
        self.exhausted = False
        self.sizes: deque[Size] = deque(maxlen=MAX_BATCHES)
        self.count = 0
        self.passes_before = passes  # that the job had run by its first batch
        self.last_step = 0  # in which it handed one over

        self.uncounted: deque[Work] = deque(maxlen=MAX_BATCHES)
        self.share: float | None = None  # of each batch, that this rank counts
        self.may_train = is_grad_enabled()
        self.trains = False
        self.count_before = 0  # by the end of the last step without a match
        self.fetched = self.fetched_before = 0  # in that step, and in the one before

    def is_open(self) -> bool:
        return self.may_train and not self.exhausted and self.reader() is not None

    def take(self, batches: int, leaving: int) -> Work:
        """Takes up to so many, just before the newest `leaving`. Any older ones were skipped."""
        uncounted, self.trains = self.uncounted, True
        if batches == len(uncounted) == 1 and not leaving:
            return uncounted.popleft()
        return total([uncounted.popleft() for _ in range(len(uncounted) - leaving)][-batches:])


@dataclass
class Match:
    source: Source
    first: int  # the batch that this step begins with
    repeats: int  # backward passes for each batch

    def batches_for(self, microbatches: int) -> int:
        return -(-microbatches // self.repeats)

    def size_of(self, microbatch: int) -> Size | None:
        """None if its batch has yet to be fetched, or has been forgotten."""
        age = self.source.count - self.first - microbatch // self.repeats
        return self.source.sizes[-age] if 0 < age <= len(self.source.sizes) else None


class Sizes:
    """Batches may be added from any thread. The other methods are for the loop's hooks."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._sources: list[Source] = []  # the one that was read last comes last
        self._steps = self._passes = 0

        self._match: Match | None = None
        self._most_ahead = 0  # batches that its source has been beyond a step's own
        self._checks = 0  # still to be made of it
        self._candidates: list[Match] = []
        self._confirmed: set[tuple[int, ...]] = set()  # the shapes that they have agreed with
        self._searches = self._period_ends = 0

        self._job: Job | None = None  # only while one of its steps is under way
        self._microbatches = 0  # in a usual step
        self._backwards = 0  # that this step has begun
        self._given = 0  # microbatches of this step

    def add(self, reader: Reader, size: Size, work: Work) -> None:
        with self._lock:
            source = reader.source or self._open(reader)
            source.sizes.append(size)
            source.uncounted.append(work)
            source.count += 1
            source.last_step = self._steps
            if not self._sources or source is not self._sources[-1]:
                others = [each for each in self._sources if each is not source]
                self._sources = [*others, source][-MAX_SOURCES:]
            self._give(self._microbatches)

    def _open(self, reader: Reader) -> Source:
        """Finds the source that a new iterator continues, or makes one."""
        match, may_train = self._match, is_grad_enabled()
        known = [*self._sources, match.source] if match else self._sources
        source = next((each for each in reversed(known) if each.loader is reader.loader), None)
        if may_train and source and (source.exhausted or self._is_used_up(source, reader)):
            source.reader, source.exhausted = weakref.ref(reader), False
        else:
            if may_train and match and match.source is source:
                self._withdraw()  # the script may be peeking, or may have broken out of an epoch
            self._check_if_ahead()
            source = Source(reader, self._passes)
        reader.source = source
        return source

    def _is_used_up(self, source: Source, reader: Reader) -> bool:
        """Whether its iterator was dropped or reset, with every batch so far trained on."""
        match = self._match
        if match is None or match.source is not source or source.reader() not in (None, reader):
            return False
        return source.count == match.first + match.batches_for(self._backwards)

    def _give(self, microbatches: int) -> None:
        match, job = self._match, self._job
        if match is None or job is None:
            return
        sizes, fetched = match.source.sizes, match.source.count - match.first
        while self._given < microbatches and self._given // match.repeats < fetched <= len(sizes):
            tokens, sequences, _ = sizes[self._given // match.repeats - fetched]
            if tokens:
                job.microbatch_size(self._given, tokens, sequences)
            self._given += 1

    def _withdraw(self) -> None:
        if self._job:
            for microbatch in range(self._given):
                self._job.microbatch_size(microbatch, 0, 0)
        self._match, self._given = None, 0

    def _check_if_ahead(self) -> None:
        """Without batches to spare, a wrong match soon shows in the counts."""
        if self._most_ahead:
            self._checks = CHECKS

    def begin_step(self, job: Job | None, microbatches: int) -> None:
        """`microbatches` is how many to expect, or 0 if the step's passes are not marked."""
        with self._lock:
            self._job, self._microbatches = job, microbatches
            if self._match and self._match.source.count > self._match.first:
                self._give(microbatches)

    def before_backward(self, root: Any) -> None:
        microbatch, match = self._backwards, self._match
        self._backwards += 1
        self._passes += 1
        # This is the usual case: the size has been given, and the loader is not ahead.
        if (
            match is not None
            and microbatch < self._given
            and not self._most_ahead
            and (match.source.count - match.first) * match.repeats <= self._microbatches
        ):
            return
        with self._lock:
            match = self._match
            if not self._microbatches:
                return
            if match and not self._holds(match, microbatch, root):
                self._withdraw()
            if self._match is None:
                self._search(microbatch, root)
            if self._given <= microbatch:
                self._give(max(self._microbatches, self._backwards))

    def _ahead(self, match: Match) -> int:
        # A step whose update a gradient scaler skips runs on into the next.
        steps = -(-self._backwards // self._microbatches)
        return match.source.count - match.first - match.batches_for(steps * self._microbatches)

    def _holds(self, match: Match, microbatch: int, root: Any) -> bool:
        size, ahead = match.size_of(microbatch), self._ahead(match)
        if size is None:
            return False
        if ahead > self._most_ahead:
            self._most_ahead, self._checks = ahead, CHECKS
        if self._checks:
            self._checks -= 1
        elif not self._most_ahead or self._passes % CHECK_EVERY:
            return True
        return size is not UNKNOWN and size[2][:2] in _leading_dimensions(root)

    def _search(self, microbatch: int, root: Any) -> None:
        if self._passes > self._period_ends:
            self._searches, self._period_ends = 0, self._passes + SEARCH_PERIOD
        if self._searches == SEARCHES or not self._sources:
            self._candidates = []
            return
        self._searches += 1
        shown = set(_leading_dimensions(root)) - {()}

        def shape_of(match: Match) -> tuple[int, ...]:
            return (match.size_of(microbatch) or UNKNOWN)[2][:2]

        self._candidates = [each for each in self._candidates if shape_of(each) in shown]
        if not self._candidates:
            self._confirmed.clear()
            self._candidates = [
                Match(source, batch - microbatch // repeats, repeats)
                for source in self._sources
                for batch, size in enumerate(source.sizes, source.count - len(source.sizes))
                if size[2][:2] in shown
                for repeats in range(1, self._microbatches + 1)
                if self._microbatches % repeats == 0
            ]
        shapes = set(map(shape_of, self._candidates))
        if len(shapes) == 1:
            self._confirmed |= shapes
        # One shape could be the model's own, and equal a batch's by chance. Several candidates that
        # go on agreeing are of epochs that repeat each other, and the newest is taken.
        if len(self._confirmed) > min(len(self._candidates), 2):
            self._match, self._candidates, self._given = self._candidates[-1], [], microbatch
            self._most_ahead, self._checks = max(self._ahead(self._match), 0), CHECKS

    def end_step(self) -> None:
        with self._lock:
            match = self._match
            if match is None:
                self._match_by_counting()
            else:
                match.first += match.batches_for(self._backwards)
                if self._backwards != self._microbatches:
                    self._check_if_ahead()
            self._job, self._backwards, self._given = None, 0, 0
            self._steps += 1

    def take_trained(self, backwards: int) -> list[tuple[Source, Work]]:
        """Call after a step, with its backward passes, or 0 if those are hidden."""
        with self._lock:
            match = self._match
            if (
                match
                and backwards
                and match.first <= match.source.count
                and self._is_current(match)
            ):
                ahead = match.source.count - match.first
                return [(match.source, match.source.take(match.batches_for(backwards), ahead))]
            for each in self._sources:
                each.fetched_before, each.fetched = each.fetched, each.count - each.count_before
                each.count_before = each.count
            return [(each, self._take_oldest(each, backwards)) for each in self._in_training()]

    def _is_current(self, match: Match) -> bool:
        """A loop that breaks out of an epoch has fetched one more batch, which it never uses."""
        source = match.source
        return source.reader() is not None or not any(each.is_open() for each in self._sources)

    def _in_training(self) -> list[Source]:
        """An evaluation is over by a step's end, and a loader that was peeked at stands still."""
        waiting = [each for each in self._sources if each.uncounted]
        opened = [each for each in waiting if each.is_open()]
        if not opened:
            return [each for each in waiting if each.trains][-1:]
        others = [each for each in opened[:-1] if each.fetched and each.fetched_before]
        return [*others, opened[-1]]

    @staticmethod
    def _take_oldest(source: Source, backwards: int) -> Work:
        """A loop may put several batches through one backward pass, in step after step."""
        batches = max(backwards, min(source.fetched, source.fetched_before), 1)
        if not source.trains and source.fetched_before == batches:
            batches *= 2  # it is a second loader, which the step before has trained on too
        ahead = max(len(source.uncounted) - batches, 0)
        return source.take(batches, ahead if ahead <= MAX_PREFETCHED * batches else 0)

    def _match_by_counting(self) -> None:
        for match in self._candidates:
            match.first += match.batches_for(self._backwards)
        read = [source for source in self._sources if source.last_step == self._steps]
        if len(read) != 1 or not self._backwards:
            return
        repeats, rest = divmod(self._passes - read[0].passes_before, read[0].count)
        if rest or not repeats or self._backwards % repeats:
            return
        match = Match(read[0], read[0].count, repeats)
        if match in self._candidates or not self._candidates:
            self._match, self._candidates = match, []
            self._most_ahead = self._checks = 0
