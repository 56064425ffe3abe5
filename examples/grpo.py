"""A tiny model that TRL's GRPOTrainer teaches to count, on the CPU and on a simulated GPU:

    wattshed simulate --gpus 1 -- wattshed run --budget 300W -- python examples/grpo.py

`Model` and `Update` stand in for the time that real kernels would take, and for the power that a
larger batch draws. Nothing else knows of Wattshed.
"""

import argparse
import tempfile
from typing import Any

import datasets
import tokenizers
import transformers
from trl import GRPOConfig, GRPOTrainer

from wattshed import sim

WORDS = ["<pad>", "<eos>", *"0123456789"]
BATCH = 16


class Model(transformers.LlamaForCausalLM):
    def generate(self, input_ids: Any, **options: Any) -> Any:
        share = len(input_ids) / BATCH
        sim.charge("forward", 0.2 + 0.2 * share, load=0.25 + 0.75 * share)
        return super().generate(input_ids, **options)


class Update(transformers.TrainerCallback):
    def on_optimizer_step(self, *_: Any, **__: Any) -> None:
        sim.charge("optimizer", 0.1, load=0.5)


def counts_on(prompts: list[str], completions: list[str], **_: Any) -> list[float]:
    pairs = zip(prompts, completions)
    return [float(answer.startswith(str(int(asked) + 1))) for asked, answer in pairs]


def make_tokenizer() -> Any:
    numbers = {word: number for number, word in enumerate(WORDS)}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers, "<pad>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", eos_token="<eos>"
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=100)
    steps = parser.parse_args().steps

    transformers.set_seed(0)
    shape = transformers.LlamaConfig(
        vocab_size=len(WORDS),
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        pad_token_id=0,
        eos_token_id=1,
    )
    prompts = datasets.Dataset.from_dict({"prompt": list("012345678") * 8})
    with tempfile.TemporaryDirectory() as checkpoints:
        options = GRPOConfig(
            checkpoints,
            use_cpu=True,
            bf16=False,
            activation_checkpointing=False,
            per_device_train_batch_size=BATCH,
            num_generations=4,
            max_completion_length=4,
            learning_rate=0.01,
            max_steps=steps,
            logging_strategy="no",
            save_strategy="no",
        )
        GRPOTrainer(
            Model(shape),
            counts_on,
            options,
            prompts,
            processing_class=make_tokenizer(),
            callbacks=[Update()],
        ).train()


if __name__ == "__main__":
    main()
