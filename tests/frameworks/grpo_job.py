"""TRL's GRPOTrainer on a tiny model that repeats its prompt, so that a mix-up would show.

    python -m frameworks.grpo_job RANKS PLAN

PLAN is JSON: either a number of steps, or a list of [budget, wave size]. Each budget is written to
the file "budget" and stays until batches have settled on that wave size. Each rank saves what it
saw. The job knows nothing of Wattshed, but for the time that it spends on the simulated GPU.
"""

import json
import os
import sys
from pathlib import Path

import datasets
import tokenizers
import torch
import torch.distributed as dist
import transformers
from trl import GRPOConfig, GRPOTrainer

from wattshed import sim

WORDS = ["<pad>", "<eos>", *(f"w{number}" for number in range(200))]
BATCH, GROUP, MAX_STEPS, SETTLED_BATCHES = 16, 4, 60, 2
# The uncontrolled rates need a second of whole batches in a row, which the settled ones give.
WAVE_S, UPDATE_S = 0.15, 0.4
# Power leaps above this size, so that what fits a budget is plain however busy the host is.
LIGHT_WAVE = 4
EVALUATED_PROMPTS = 5


def make_tokenizer():
    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: at for at, word in enumerate(WORDS)}, "<pad>")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", eos_token="<eos>"
    )


class EchoModel(transformers.LlamaForCausalLM):
    """Generates its prompt's last word again and again, and stops by chance."""

    waves = None

    def generate(self, input_ids, **options):
        def repeat(ids, scores):
            forced = torch.full_like(scores, -torch.inf)
            forced[:, 1] = -1 if ids.shape[1] > input_ids.shape[1] else -torch.inf
            return forced.scatter(1, input_ids[:, -1:], 0)

        self.waves.append(len(input_ids))
        sim.charge("forward", WAVE_S, load=1 if len(input_ids) > LIGHT_WAVE else 0.3)
        return super().generate(input_ids, logits_processor=[repeat], **options)


class FollowPlan(transformers.TrainerCallback):
    def __init__(self, plan, batches):
        self.plan, self.batches, self.settled = plan, batches, 0

    def on_optimizer_step(self, *_, **__):
        sim.charge("optimizer", UPDATE_S, load=0.3)

    def on_step_end(self, args, state, control, **_):
        if isinstance(self.plan, int):
            control.should_training_stop = state.global_step == self.plan
            return
        budget, size = self.plan[0]
        self.batches[-1]["budget"] = budget
        self.settled = self.settled + 1 if max(self.batches[-1]["waves"]) == size else 0
        if self.settled == SETTLED_BATCHES:
            self.plan, self.settled = self.plan[1:], 0
            control.should_training_stop = not self.plan
            if self.plan and state.is_world_process_zero:
                Path("budget").write_text(f"{self.plan[0][0]} W\n")


def make_config(**settings):
    return transformers.LlamaConfig(
        vocab_size=len(WORDS),
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        pad_token_id=0,
        eos_token_id=1,
        **settings,
    )


def make_trainer(batches, callbacks=(), **settings):
    torch.manual_seed(0)
    model = EchoModel(make_config())
    model.waves = []

    def reward(prompts, completions, word, **_):
        batches.append(
            {"waves": model.waves[:], "prompts": prompts, "completions": completions, "words": word}
        )
        model.waves.clear()
        return [float(len(completion)) for completion in completions]

    # Prompts differ in length, so that each wave is padded in its own way.
    rows = [{"prompt": "w0 " * (at % 3) + word, "word": word} for at, word in enumerate(WORDS[3:])]
    options = GRPOConfig(
        output_dir="checkpoints",
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        per_device_train_batch_size=BATCH // 2,
        gradient_accumulation_steps=2,
        num_generations=GROUP,
        max_completion_length=4,
        learning_rate=0.01,
        max_steps=MAX_STEPS,
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
        **settings,
    )
    return GRPOTrainer(
        model,
        reward,
        options,
        datasets.Dataset.from_list(rows),
        datasets.Dataset.from_list(rows[:EVALUATED_PROMPTS]),
        processing_class=make_tokenizer(),
        callbacks=list(callbacks),
    )


def run_rank(rank, ranks, plan):
    torch.set_num_threads(1)
    if ranks > 1:
        for name in "RANK", "LOCAL_RANK":
            os.environ[name] = str(rank)
        for name in "WORLD_SIZE", "LOCAL_WORLD_SIZE":
            os.environ[name] = str(ranks)
        dist.init_process_group("gloo", f"file://{Path.cwd()}/store", rank=rank, world_size=ranks)
    batches = []
    trainer = make_trainer(batches, [FollowPlan(plan, batches)])
    before = trainer.model.lm_head.weight.detach().clone()
    trainer.train()
    seen = {
        "batches": batches,
        "steps": trainer.state.global_step,
        "learned": not torch.equal(before, trainer.model.lm_head.weight),
    }
    Path(f"seen-{rank}.json").write_text(json.dumps(seen))
    if ranks > 1:
        dist.barrier()


if __name__ == "__main__":
    ranks, plan = int(sys.argv[1]), json.loads(sys.argv[2])
    torch.multiprocessing.start_processes(run_rank, (ranks, plan), ranks, start_method="fork")
