"""One small model, trained in each of the ways that the hooks must follow.

The model's own kernels are too short to time, so every pass also launches one of known length.
Under the simulator the tensors are on the CPU, and those kernels are all that the GPU runs.
"""

import json
import statistics
import sys
import time
from collections import deque
from contextlib import nullcontext
from ctypes import byref, c_void_p

import torch
import torch.distributed as dist
from driver import SIMULATED, Gpu
from jobs import DISTRIBUTED, await_rank, await_row, is_under_wattshed, read_lines, run_ahead
from torch import nn

WIDTH = 64
PASS_S = {"forward": 0.02, "backward": 0.04, "optimizer": 0.01}

# DDP waits for the GPU in its first ten steps, to time them. The hooks take twelve replays of a
# graph to conclude that it holds the whole step.
WARM_UP_STEPS = 14

COST_STEPS = 1000
QUEUED_STEPS = 8


class Marks:
    """Watches what the hooks tell the library, since a run folder does not list single passes."""

    def __init__(self):
        self.steps, self.open_pass, self.streams = 0, None, set()

    def watch(self):
        from wattshed import _library

        self._names = {number: name for name, number in _library.PASSES.items()}
        find = _library.unchecked
        _library.unchecked = lambda library, function: self._wrap(find(library, function), function)

    def _wrap(self, call, function):
        def note_and_call(job, stream, *arguments):
            self.streams.add(stream.value or 0)
            self.steps += function == "ws_step"
            self.open_pass = self._names[arguments[0]] if arguments else None
            call(job, stream, *arguments)

        return note_and_call


class SimulatedGraph:
    """Stands in for torch.cuda.CUDAGraph. The simulator can capture, but cannot replay."""

    def __init__(self, gpu):
        self._gpu = gpu

    def capture_begin(self):
        self._gpu.cuda.call("cuStreamBeginCapture_v2", self._gpu.stream, 0)

    def capture_end(self):
        self._gpu.cuda.call("cuStreamEndCapture", self._gpu.stream, byref(c_void_p()))

    def replay(self):
        self._gpu.work(sum(PASS_S.values()))


def make_graph(gpu):
    if not SIMULATED:
        return torch.cuda.CUDAGraph()
    if is_under_wattshed():
        sys.modules["wattshed._torch"]._graphs._follow(SimulatedGraph)
    return SimulatedGraph(gpu)


def open_gpu(rank, on_side_stream):
    """Gives the tensors' device, and a Gpu whose stream is PyTorch's current one."""
    if SIMULATED:
        return torch.device("cpu"), Gpu(rank)
    torch.cuda.set_device(rank)
    if on_side_stream:
        torch.cuda.set_stream(torch.cuda.Stream())
    return torch.device("cuda", rank), Gpu(rank, torch.cuda.current_stream().cuda_stream)


def make_model(name, device):
    """It has no biases, whose gradients a compiler might add up in another order next time."""
    layers = [nn.Sequential(nn.Linear(WIDTH, WIDTH, bias=False), nn.Tanh()) for _ in range(2)]
    model = nn.Sequential(*layers).to(device)
    if name == "ddp":
        return nn.parallel.DistributedDataParallel(model)
    if name == "compile":
        # On the CPU, Inductor would spend a long time in the C++ compiler.
        return torch.compile(
            model, fullgraph=True, backend="aot_eager" if SIMULATED else "inductor"
        )
    if name == "fsdp":
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard

        mesh = init_device_mesh(device.type, (dist.get_world_size(),))
        for module in (*layers, model):
            fully_shard(module, mesh=mesh)
    return model


class Trainer:
    def __init__(self, name, rank, device, gpu):
        self.device, self.gpu, self.marks = device, gpu, Marks()
        self.losses, self.marked_as = [], []
        self._is_bare, self._graph = name == "cost", None
        torch.manual_seed(0)
        self._model = make_model(name, device)
        self._optimizer = torch.optim.SGD(self._model.parameters(), lr=0.5, momentum=0.5)
        self._optimizer.register_step_pre_hook(lambda *_: self._work("optimizer"))
        torch.manual_seed(1 + rank)
        self._input = torch.randn(WIDTH, WIDTH).to(device)
        self._target = self._input.flip(1).tanh()

    @property
    def steps_marked(self):
        return self.marks.steps

    def _work(self, kind):
        if not self._is_bare:
            self.marked_as.append([kind, self.marks.open_pass])
            self.gpu.work(PASS_S[kind])

    def _train(self):
        self._work("forward")
        output = self._model(self._input)
        output.register_hook(lambda _: self._work("backward"))
        loss = nn.functional.mse_loss(output, self._target)
        loss.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()
        return loss.detach()

    def step(self):
        if self._graph:
            self._graph.replay()
        self.losses.append(self._graph_loss.clone() if self._graph else self._train())

    def capture(self):
        """Captures a whole step while Wattshed's thread is still asking about earlier marks."""
        self.gpu.work(0.5)
        self.step()
        graph = make_graph(self.gpu)
        graph.capture_begin()
        self._graph_loss = self._train()
        time.sleep(0.1)
        graph.capture_end()
        self._graph = graph

    def phase(self, name):
        return sys.modules["wattshed"].phase(name) if is_under_wattshed() else nullcontext()

    def on_all_ranks(self, truth):
        if not dist.is_initialized():
            return truth
        objections = torch.tensor([float(not truth)], device=self.device)
        dist.all_reduce(objections)
        return objections.item() == 0

    def warm_up(self):
        for _ in range(WARM_UP_STEPS):
            self.step()
        self.gpu.wait(self.gpu.event())


def time_marks(trainer, name, folder):
    if is_under_wattshed():
        trainer.marks.watch()
    trainer.warm_up()
    if name == "graph":
        trainer.capture()
        trainer.warm_up()
    trainer.marked_as.clear()
    return {
        "ahead": run_ahead(trainer, folder),
        "marked_as": trainer.marked_as,
        "marked_streams": sorted(trainer.marks.streams),
        "stream": trainer.gpu.stream.value or 0,
    }


def time_host(trainer, folder):
    """Without the added kernels, a step takes as long as the host needs to enqueue it.

    Other processes can only slow it down, so the figure is the tenth percentile.
    """
    trainer.warm_up()
    await_rank(folder)
    times_s = []
    for _ in range(COST_STEPS):
        start = time.perf_counter()
        trainer.step()
        times_s.append(time.perf_counter() - start)
    await_row(folder, "steps.csv", lambda row: int(row["step"]) >= COST_STEPS)
    return {"step_s": statistics.quantiles(times_s, n=10)[0]}


def has_tracing_ended(folder):
    for line in read_lines(folder, "results.jsonl")[-1:]:
        result = json.loads(line)
        kernels = result["kernel_tuning"]
        return bool(result["obstacle"] or kernels["obstacle"] or kernels["launches"])
    return False


def train_until_traced(trainer, folder):
    """Keeps the GPU busy, so that the steps are steady enough for Wattshed to learn them."""
    queued = deque()
    while len(trainer.losses) < WARM_UP_STEPS or not has_tracing_ended(folder):
        trainer.step()
        queued.append(trainer.gpu.event())
        if len(queued) > QUEUED_STEPS:
            trainer.gpu.wait(queued.popleft())
    trainer.gpu.wait(queued[-1])
    return {"own_launches": len(PASS_S)}


def run(folder, name, rank, ranks):
    device, gpu = open_gpu(rank, on_side_stream=name in ("side-stream", "graph"))
    if name in DISTRIBUTED:
        store = dist.FileStore(str(folder / f"{name}.store"), ranks)
        backend = "gloo" if SIMULATED else "nccl"
        dist.init_process_group(backend, store=store, rank=rank, world_size=ranks)
    trainer = Trainer(name, rank, device, gpu)
    if name == "cost":
        result = time_host(trainer, folder)
    elif name == "tracer":
        result = train_until_traced(trainer, folder)
    else:
        result = time_marks(trainer, name, folder)
    losses = torch.stack(trainer.losses).tolist()
    if dist.is_initialized():
        trainer.on_all_ranks(True)  # so that neither leaves while the other needs it
        dist.destroy_process_group()
    return {**result, "losses": losses, "pytorch": torch.__version__, "cuda": torch.version.cuda}
