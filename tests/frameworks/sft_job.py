"""TRL's SFTTrainer on a tiny model and padded batches, which accumulates, evaluates and saves."""

import os

import datasets
import torch.distributed as dist
import transformers
from trl import SFTConfig, SFTTrainer

from frameworks.grpo_job import WORDS, make_config, make_tokenizer
from frameworks.jobs import lengths, note_length
from frameworks.trainer_job import EVALUATE_EVERY, StopWhen
from wattshed import sim


def join_accelerate():
    """Sets what a launcher would."""
    rank, ranks = str(dist.get_rank()), str(dist.get_world_size())
    os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE=ranks, LOCAL_WORLD_SIZE=ranks)
    os.environ.update(MASTER_ADDR="127.0.0.1", OMP_NUM_THREADS="1")


def text(words):
    return " ".join(WORDS[2 : 2 + words])


def make_model():
    return transformers.LlamaForCausalLM(make_config(bos_token_id=None))


def make_trainer(kind, config, rows, more=None, **settings):
    options = config(
        "checkpoints",
        use_cpu=True,
        ddp_find_unused_parameters=False,
        bf16=False,
        activation_checkpointing=False,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        eval_strategy="steps",
        disable_tqdm=True,
        **settings,
    )
    data = datasets.Dataset.from_list(rows)
    trainer = kind(
        make_model(),
        args=options,
        train_dataset=data,
        eval_dataset=data.take(4),
        processing_class=make_tokenizer(),
        **more or {},
    )
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def queue_passes(module, inputs, output):
    """The trainer's gathering of metrics waits in the stream, as it does with NCCL."""
    seconds = 0.0025 * output.shape[1]
    sim.charge("forward", seconds, wait=False)
    sim.collective(0)
    if module.training:
        note_length(output.shape[1])
        output.register_hook(lambda _: sim.charge("backward", 2 * seconds, wait=False))


class QueueUpdate(transformers.TrainerCallback):
    """The host runs a step ahead, so that its own speed does not decide how long learning takes."""

    def on_pre_optimizer_step(self, *_, **__):
        sim.collective(0.005)
        sim.charge("optimizer", 0.02, wait=False)
        sim.synchronize(ahead=1)


def train(stops):
    join_accelerate()
    trainer = make_trainer(
        SFTTrainer,
        SFTConfig,
        [{"text": text(words)} for words in lengths(0, 400)],
        {"callbacks": [QueueUpdate(), StopWhen(stops)]},
        num_train_epochs=100,
        learning_rate=0.03,
        lr_scheduler_type="constant",
        logging_steps=1,
        eval_steps=2 * EVALUATE_EVERY,
        save_steps=2 * EVALUATE_EVERY,
    )
    trainer.model.model.norm.register_forward_hook(queue_passes)
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
