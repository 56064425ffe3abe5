"""Reads how much work a batch holds. Values are read only on the CPU, so nothing waits for the GPU.

The attention mask tells real tokens from padding. Without one, padding is a run of one token at the
end of a row, whose labels are ignored. A prompt's labels are ignored too, but it is no such run.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor

# Real tokens, tokens with their padding, and samples. Each is 0 if it is unknown.
Work = tuple[float, float, float]
NO_WORK: Work = (0, 0, 0)

# A longer list holds samples that have not been collated, and no one of them describes the batch.
MAX_FIELDS = 16
MAX_DEPTH = 3

IGNORED_LABEL = -100

# Runs of one token at the rows' ends look like padding if they are this long, and this common.
LEAST_RUN, LEAST_RUN_SHARE = 4, 0.02

_TOKEN_TYPES = (torch.int64, torch.int32)


def total(parts: Iterable[Work]) -> Work:
    """The real tokens are unknown if those of any part are."""
    tokens = padded = samples = 0.0
    known = True
    for part in parts:
        tokens, padded, samples = tokens + part[0], padded + part[1], samples + part[2]
        known = known and (part[0] > 0 or part[1] == 0)
    return tokens * known, padded, samples


def scaled(work: Work, share: float) -> Work:
    return work[0] * share, work[1] * share, work[2] * share


def _is_readable(value: Any) -> bool:
    return type(value) is Tensor and value.is_cpu


def _attended(mask: Tensor, own: Tensor) -> Tensor:
    """`own` is where tokens meet themselves. An additive mask has nothing above 0 there."""
    is_additive = mask.is_floating_point() and own.max() <= 0
    return mask > (-1 if is_additive else 0)


def _read_mask(mask: Tensor, shape: torch.Size) -> Work:
    """Takes one entry for each token. A mask of packed rows numbers their sequences from 1."""
    mask = (_attended(mask, mask) if mask.is_floating_point() else mask).contiguous()
    # Counting bytes takes a fraction of the time of a tensor's sum, and starts no threads.
    entries = ctypes.string_at(mask.data_ptr(), mask.nbytes)[:: mask.itemsize]
    padded, length = len(entries), shape[-1]
    tokens = padded - entries.count(0)
    if entries.count(1) == tokens:
        return tokens, padded, padded // length
    return tokens, padded, sum(max(entries[at : at + length]) for at in range(0, padded, length))


def _read_square_mask(mask: Tensor) -> Work:
    """Padding may attend to itself, to keep its softmax finite, but is joined to no neighbour."""
    own, previous = mask.diagonal(0, -2, -1), mask.diagonal(-1, -2, -1)
    real, joined = _attended(own, own), _attended(previous, own)
    joined = joined & real[:, 1:] & real[:, :-1]
    sequences = int(joined[:, :1].sum() + (joined[:, 1:] & ~joined[:, :-1]).sum())
    return int(joined.sum()) + sequences, own.numel(), sequences


def _count_leading(values: Iterable[Any], value: Any) -> int:
    return sum(1 for _ in takewhile(value.__eq__, values))


def _padding_by_labels(ids: Tensor, labels: Tensor, positions: Tensor | None) -> list[int]:
    """The length of each row's padding."""
    if IGNORED_LABEL not in labels[:, -1].tolist():
        return [0] * len(ids)
    tails = ((ids == ids[:, -1:]) & (labels == IGNORED_LABEL)).flip(1).cumprod(1).sum(1).tolist()
    last_ids, longest = ids[:, -1].tolist(), max(tails)
    # Labels that are shifted or masked at random ignore a row's last real token too.
    restarts = positions is not None and bool((positions[:, -1] == 0).any())
    if longest == 1 and min(tails) == 1 and not restarts:
        return [0] * len(ids)
    pad = last_ids[tails.index(longest)]
    return [tail if last == pad else 0 for tail, last in zip(tails, last_ids)]


def _looks_padded(ids: Tensor) -> bool:
    """Rows of a single token are made-up data, and not padding."""
    ends = ids[:, :LEAST_RUN].tolist() + ids[:, -LEAST_RUN:].tolist()
    if not any(end.count(end[0]) == LEAST_RUN for end in ends):
        return False
    rows = ids.tolist()
    runs = [_count_leading(row, row[0]) for row in rows]
    runs += [_count_leading(reversed(row), row[-1]) for row in rows]
    in_runs = sum(run for run in runs if LEAST_RUN <= run < ids.shape[1])
    return bool(in_runs > LEAST_RUN_SHARE * ids.numel())


def _read_unmasked(ids: Tensor, labels: Any, positions: Any) -> Work:
    labels, positions = (
        each if _is_readable(each) and each.shape == ids.shape else None
        for each in (labels, positions)
    )
    rows, length = ids.shape
    padding = [0] * rows if labels is None else _padding_by_labels(ids, labels, positions)
    tokens = rows * length - sum(padding) if any(padding) or not _looks_padded(ids) else 0
    if positions is None:
        return tokens, rows * length, rows
    starts = positions == positions.min()
    sequences = sum(int(row[: length - pad].sum()) for row, pad in zip(starts, padding))
    return tokens, rows * length, max(sequences, rows)


def _read_text(ids: Tensor, mask: Any = None, labels: Any = None, positions: Any = None) -> Work:
    if ids.is_nested:
        return NO_WORK
    shape = ids.shape
    padded = shape.numel()
    if not padded or not shape:
        return NO_WORK
    unread = 0, padded, padded // shape[-1]
    if mask is not None:
        if not _is_readable(mask):
            return unread
        if mask.numel() == padded:
            return _read_mask(mask, shape)
        if mask.dim() < 3 or mask.shape[-2:] != (shape[-1], shape[-1]):
            return unread
        if len(mask) == shape[0] and len(shape) == 2:
            work = _read_square_mask(mask[:, 0] if mask.dim() == 4 else mask)
            # A mask that is only causal says nothing of padding at the end.
            if work[0] < padded or work[2] > shape[0]:
                return work
    if not _is_readable(ids):
        return unread
    return _read_unmasked(ids if len(shape) == 2 else ids.reshape(-1, shape[-1]), labels, positions)


def _read_named(batch: Mapping[Any, Any], name: str) -> Work:
    """`name` may have more to it, as `chosen_input_ids` does."""
    others = ("attention_mask", "labels", "position_ids")
    return _read_text(batch[name], *(batch.get(name.replace("input_ids", each)) for each in others))


def _read_fields(fields: list[Any], depth: int) -> Work:
    """A batch that is not itself text may hold some, as when it joins those of several loaders."""
    parts = [work_of(each, depth - 1) for each in fields if not isinstance(each, Tensor) and depth]
    if any(part[1] for part in parts):
        return total(part for part in parts if part[1])
    for each in fields:
        if isinstance(each, Tensor) and each.dim():
            return 0, 0, each.size(0)
    return parts[0] if parts and isinstance(fields[0], Mapping) else NO_WORK


def work_of(batch: Any, depth: int = MAX_DEPTH) -> Work:
    """Tokens are `input_ids`, or else the inputs of (inputs, targets) if they are integers."""
    if isinstance(batch, (dict, Mapping)):
        ids = batch.get("input_ids")
        if isinstance(ids, Tensor):
            return _read_text(
                ids, batch.get("attention_mask"), batch.get("labels"), batch.get("position_ids")
            )
        names = [key for key, value in batch.items() if isinstance(value, Tensor)]
        names = [key for key in map(str, names) if "input_ids" in key and "decoder" not in key]
        if names:
            return total(_read_named(batch, name) for name in names)
        return _read_fields(list(batch.values()), depth)
    fields = [batch] if isinstance(batch, Tensor) else batch
    if not isinstance(fields, (list, tuple)) or not 0 < len(fields) <= MAX_FIELDS:
        return NO_WORK
    inputs = fields[0]
    if isinstance(inputs, Tensor) and inputs.dim() == 2 and inputs.dtype in _TOKEN_TYPES:
        return _read_text(inputs, labels=fields[1] if len(fields) > 1 else None)
    return _read_fields(list(fields), depth)
