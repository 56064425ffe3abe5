"""A tiny GPT that is Megatron's own in its model, schedules, transfers, gradients and optimizer.

Megatron names the GPU outright in many places, so `redirect_cuda_to_cpu` sends those to the CPU.
"""

import warnings
from contextlib import nullcontext

import torch
from torch.overrides import TorchFunctionMode

from frameworks.jobs import add_gpu_time

VOCABULARY, LENGTH, MICROBATCHES = 16, 8, 2


class OnCpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if kwargs.get("device") == "cuda":
            kwargs["device"] = "cpu"
        if function is torch.Tensor.cuda:
            return args[0]
        if function is torch.Tensor.type and len(args) == 1 and not kwargs:
            return function(*args).replace("torch.", "torch.cuda.")
        return function(*args, **kwargs)


def redirect_cuda_to_cpu():
    warnings.simplefilter("ignore")
    torch.jit.script = lambda function: (
        function
    )  # megatron-core 0.16 names it, and PyTorch has none
    torch.compiler.set_stance("force_eager")
    torch.cuda.current_device = lambda: "cpu"
    torch.cuda.synchronize = lambda: None
    OnCpu().__enter__()

    from megatron.core.tensor_parallel.random import CudaRNGStatesTracker

    CudaRNGStatesTracker.fork = lambda *_: nullcontext()


def make_chunk(config, chunk):
    from megatron.core import parallel_state
    from megatron.core.distributed import DistributedDataParallel, DistributedDataParallelConfig
    from megatron.core.models.gpt import GPTModel
    from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec

    last = parallel_state.is_pipeline_last_stage(ignore_virtual=False, vp_stage=chunk)
    model = GPTModel(
        config,
        get_gpt_layer_local_spec(),
        VOCABULARY,
        LENGTH,
        pre_process=parallel_state.is_pipeline_first_stage(ignore_virtual=False, vp_stage=chunk),
        post_process=last,
        vp_stage=chunk,
    )
    add_gpu_time(model, 0.05 if last else 0.035)
    return DistributedDataParallel(config, DistributedDataParallelConfig(), model)


def forward(_, model):
    tokens = (torch.arange(LENGTH) + torch.arange(2)[:, None]) % VOCABULARY
    positions = torch.arange(LENGTH).expand_as(tokens)
    mask = torch.ones(1, 1, LENGTH, LENGTH, dtype=torch.bool).triu(1)
    output = model(tokens, positions, mask, labels=(tokens + 1) % VOCABULARY)
    return output, lambda losses: (losses.mean(), losses.mean().item())


def train(stages, chunks=None, evaluates=False):
    redirect_cuda_to_cpu()
    from megatron.core import parallel_state
    from megatron.core.distributed import finalize_model_grads
    from megatron.core.optimizer import OptimizerConfig, get_megatron_optimizer
    from megatron.core.pipeline_parallel import get_forward_backward_func
    from megatron.core.transformer import TransformerConfig

    parallel_state.initialize_model_parallel(1, stages, chunks)
    config = TransformerConfig(
        num_layers=stages * (chunks or 1),
        hidden_size=8,
        num_attention_heads=1,
        use_cpu_initialization=True,
        pipeline_model_parallel_size=stages,
        virtual_pipeline_model_parallel_size=chunks,
        pipeline_dtype=torch.float32,
        deallocate_pipeline_outputs=True,
        batch_p2p_comm=not chunks,
        finalize_model_grads_func=finalize_model_grads,
    )
    model = [make_chunk(config, chunk) for chunk in (range(chunks) if chunks else [None])]
    optimizer = get_megatron_optimizer(OptimizerConfig(lr=0.03), model)
    options = {
        "forward_step_func": forward,
        "data_iterator": [None] * len(model),
        "model": model,
        "num_microbatches": MICROBATCHES,
        "seq_length": LENGTH,
        "micro_batch_size": 2,
    }
    while True:
        for chunk in model:
            chunk.zero_grad_buffer()
        optimizer.zero_grad()
        losses = get_forward_backward_func()(**options, forward_only=False)
        optimizer.step()
        if evaluates:
            with torch.no_grad():
                get_forward_backward_func()(**options, forward_only=True)
        yield float(sum(losses))
