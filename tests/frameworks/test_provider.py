"""torch.cuda's Python layer, over a model of what its C++ layer does with one thread's context."""

import os
import types
import unittest
from unittest import mock

import torch

from wattshed import _provider


class Runtime:
    """A new thread is on device 0 without a context. A guard only acts on a change of device."""

    def __init__(self, contexts):
        self.contexts = set(contexts)
        self.current = None
        self.deferred = None  # the device that a guard went back to, which had no context

    def device(self):
        return (self.current or 0) if self.deferred is None else self.deferred

    def set_device(self, index):
        self.contexts.add(index)
        self.current, self.deferred = index, None

    def enter(self, index):
        before = self.device()
        if index != before or self.deferred is not None:
            self.set_device(index)
        return before

    def leave(self, index):
        before = self.current or 0
        if index != before and index in self.contexts:
            self.set_device(index)
        elif index != before:
            self.deferred = index
        return before


class Provider(unittest.TestCase):
    def fake_cuda(self, *contexts, initialized=True):
        """Patching fails for a name that this PyTorch lacks."""
        runtime = Runtime(contexts)
        cuda = mock.patch.multiple(
            torch.cuda,
            is_available=lambda: True,
            is_initialized=lambda: initialized,
            current_device=runtime.device if initialized else self.fail,
            get_device_properties=lambda index: types.SimpleNamespace(uuid=f"gpu {index}"),
            _exchange_device=runtime.enter,
            _maybe_exchange_device=runtime.leave,
        )
        native = mock.patch.multiple(
            torch._C,
            _cuda_setDevice=runtime.set_device,
            _cuda_hasPrimaryContext=runtime.contexts.__contains__,
            _cuda_getCurrentRawStream=lambda index: 100 + index,
        )
        for patch in cuda, native, mock.patch.dict(os.environ, WATTSHED_SIMULATION=""):
            patch.start()
            self.addCleanup(patch.stop)
        return runtime

    def test_a_mark_from_a_new_thread_has_a_context_on_device_0(self):
        runtime = self.fake_cuda(0)
        with _provider.find("cuda:0") as stream:
            self.assertEqual((runtime.current, stream), (0, 100))

    def test_neither_a_mark_nor_an_annotation_touches_a_gpu_that_the_script_does_not_use(self):
        runtime = self.fake_cuda(1)
        gpu = _provider.find("cuda:1")
        with gpu as stream:
            self.assertEqual((gpu.uuid, runtime.current, stream), ("gpu 1", 1, 101))
        self.assertEqual((runtime.device(), _provider.current_stream()), (0, 0))
        self.assertEqual(runtime.contexts, {1})

    def test_an_annotation_goes_to_the_current_stream(self):
        self.fake_cuda().set_device(1)
        self.assertEqual(_provider.current_stream(), 101)

    def test_an_annotation_does_not_start_cuda(self):
        self.fake_cuda(initialized=False)
        self.assertEqual(_provider.current_stream(), 0)
