"""NVML and the CUDA driver through ctypes. The same calls serve real and simulated GPUs.

NVML is only read. As a program, this prints the visible GPUs and their settings as JSON.
"""

import ctypes
import json
import math
import os
import time
import uuid
from ctypes import byref, c_float, c_int, c_uint, c_uint64, c_void_p

SIMULATED = bool(os.environ.get("WATTSHED_SIMULATION"))

CUDA_STUB_LIBRARY, CUDA_NO_DEVICE, CUDA_NOT_READY = 34, 100, 600
MULTIPROCESSOR_COUNT = 16
GRAPHICS_CLOCK, MEMORY_CLOCK = 0, 2
GPM_SUPPORT_VERSION = 1
BLOCK_THREADS = 256
LONGEST_KERNEL_S = 0.1  # so that a GPU can go on driving a display

# Each thread repeats four multiply-adds, and stores their sum so that the compiler keeps them.
PTX = b"""
.version 6.0
.target sm_60
.address_size 64
.visible .entry spin(.param .u64 result, .param .u32 rounds)
{
    .reg .pred more;
    .reg .u32 left, thread;
    .reg .u64 address;
    .reg .f32 a, b, c, d;
    ld.param.u64 address, [result];
    ld.param.u32 left, [rounds];
    cvta.to.global.u64 address, address;
    mov.u32 thread, %tid.x;
    cvt.rn.f32.u32 a, thread;
    mul.f32 b, a, 0.001;
    mul.f32 c, a, 0.002;
    mul.f32 d, a, 0.003;
    mul.f32 a, a, 0.004;
again:
    fma.rn.f32 a, a, a, -1.75;
    fma.rn.f32 b, b, b, -1.8;
    fma.rn.f32 c, c, c, -1.85;
    fma.rn.f32 d, d, d, -1.9;
    sub.u32 left, left, 1;
    setp.ne.u32 more, left, 0;
    @more bra again;
    add.f32 a, a, b;
    add.f32 c, c, d;
    add.f32 a, a, c;
    st.global.f32 [address], a;
    ret;
}
"""


class Library:
    """A library whose functions return 0 for success."""

    def __init__(self, name):
        self.raw = ctypes.CDLL(name)

    def call(self, function, *arguments):
        if code := getattr(self.raw, function)(*arguments):
            raise RuntimeError(f"{function} failed with error {code}")

    def get(self, function, kind, *arguments):
        """Calls a function whose first argument receives its result, as CUDA's do."""
        result = kind()
        self.call(function, byref(result), *arguments)
        return result


class Nvml(Library):
    def __init__(self):
        super().__init__("libnvidia-ml.so.1")
        self.call("nvmlInit_v2")

    def device(self, gpu_uuid):
        handle = c_void_p()
        self.call("nvmlDeviceGetHandleByUUID", gpu_uuid.encode(), byref(handle))
        return handle

    def text(self, function, *arguments):
        buffer = ctypes.create_string_buffer(96)
        self.call(function, *arguments, buffer, len(buffer))
        return buffer.value.decode()

    def number(self, function, kind, *arguments):
        """Gives None if this driver or GPU has no such reading."""
        result = kind()
        if not hasattr(self.raw, function):
            return None
        return None if getattr(self.raw, function)(*arguments, byref(result)) else result.value

    def energy_mj(self, device):
        return self.number("nvmlDeviceGetTotalEnergyConsumption", c_uint64, device)

    def has_gpm(self, device):
        support = (c_uint * 2)(GPM_SUPPORT_VERSION)
        query = getattr(self.raw, "nvmlGpmQueryDeviceSupport", None)
        return bool(query and query(device, support) == 0 and support[1])

    def describe(self, gpu_uuid):
        device = self.device(gpu_uuid)
        return {
            "uuid": gpu_uuid,
            "model": self.text("nvmlDeviceGetName", device),
            "has_counter": self.energy_mj(device) is not None,
            "has_gpm": self.has_gpm(device),
            "limit_mw": self.number("nvmlDeviceGetPowerManagementLimit", c_uint, device),
            "application_mhz": [
                self.number("nvmlDeviceGetApplicationsClock", c_uint, device, clock)
                for clock in (GRAPHICS_CLOCK, MEMORY_CLOCK)
            ],
        }


def uuid_of(cuda, device):
    raw = cuda.get("cuDeviceGetUuid_v2", ctypes.c_ubyte * 16, device)
    return f"GPU-{uuid.UUID(bytes=bytes(raw))}"


class Gpu:
    """Puts kernels of a chosen length, and events, in one stream of a GPU's primary context.

    It waits only by polling, so any synchronisation that the simulator counts is Wattshed's.
    """

    def __init__(self, ordinal, stream=0):
        self.cuda = cuda = Library("libcuda.so.1")
        cuda.call("cuInit", 0)
        device = cuda.get("cuDeviceGet", c_int, ordinal)
        self.uuid, self.stream = uuid_of(cuda, device), c_void_p(stream)
        self._context = cuda.get("cuDevicePrimaryCtxRetain", c_void_p, device)
        cuda.call("cuCtxSetCurrent", self._context)
        module = cuda.get("cuModuleLoadData", c_void_p, PTX)
        self._kernel = cuda.get("cuModuleGetFunction", c_void_p, module, b"spin")
        self._result = cuda.get("cuMemAlloc_v2", c_uint64, ctypes.c_size_t(4))
        multiprocessors = cuda.get("cuDeviceGetAttribute", c_int, MULTIPROCESSOR_COUNT, device)
        self._blocks = 2 * multiprocessors.value  # which leaves room for NCCL's kernels
        self._rounds_per_s = self._calibrate()

    def _launch(self, rounds):
        count = c_uint(rounds)
        arguments = (c_void_p * 2)(ctypes.addressof(self._result), ctypes.addressof(count))
        shape = (self._blocks, 1, 1, BLOCK_THREADS, 1, 1)
        self.cuda.call("cuCtxSetCurrent", self._context)  # autograd has threads of its own
        self.cuda.call("cuLaunchKernel", self._kernel, *shape, 0, self.stream, arguments, None)

    def _calibrate(self, rounds=1 << 20):
        """Goes by the quickest of several kernels, since an idle GPU starts at a low clock."""
        events = []
        for _ in range(20):
            self._launch(rounds)
            events.append(self.event())
        self.wait(events[-1])
        return rounds / min(self.intervals(events))

    def work(self, seconds):
        """Launches as few kernels as will take about so long."""
        count = math.ceil(seconds / LONGEST_KERNEL_S)
        for _ in range(count):
            self._launch(math.ceil(seconds / count * self._rounds_per_s))

    def event(self):
        event = self.cuda.get("cuEventCreate", c_void_p, 0)
        self.cuda.call("cuEventRecord", event, self.stream)
        return event

    def has_reached(self, event):
        code = self.cuda.raw.cuEventQuery(event)
        if code not in (0, CUDA_NOT_READY):
            raise RuntimeError(f"cuEventQuery failed with error {code}")
        return code == 0

    def wait(self, event):
        """Gives the last time, since 1970, at which the GPU had yet to reach the event, or 0."""
        pending_s, now_s = 0, time.time()
        while not self.has_reached(event):
            time.sleep(0.005)
            pending_s, now_s = now_s, time.time()
        return pending_s

    def between(self, start, end):
        return self.cuda.get("cuEventElapsedTime", c_float, start, end).value / 1e3

    def intervals(self, events):
        return [self.between(events[i - 1], events[i]) for i in range(1, len(events))]


def describe_machine():
    """A machine without a GPU has an empty list. A driver that is there but broken raises."""
    try:
        cuda = Library("libcuda.so.1")
    except OSError:
        return {"gpus": []}
    if cuda.raw.cuInit(0) in (CUDA_STUB_LIBRARY, CUDA_NO_DEVICE):
        return {"gpus": []}
    cuda.call("cuInit", 0)
    nvml, count = Nvml(), cuda.get("cuDeviceGetCount", c_int).value
    devices = [cuda.get("cuDeviceGet", c_int, ordinal) for ordinal in range(count)]
    return {
        "driver": nvml.text("nvmlSystemGetDriverVersion"),
        "gpus": [nvml.describe(uuid_of(cuda, device)) for device in devices],
    }


if __name__ == "__main__":
    print(json.dumps(describe_machine()))
