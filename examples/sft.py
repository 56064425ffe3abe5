"""Fine-tunes a model with TRL's SFTTrainer, on questions of varying length about units:

    wattshed run --sudo -- torchrun --nproc-per-node 4 examples/sft.py

Without GPUs, leave out `--sudo` and put `wattshed simulate --gpus 4 --` before the command. A
tiny model then trains on the CPU, and `SimulatedGpu` queues the work that a large one would.
`--model` names a pretrained one instead, whose time on the CPU can hide the saving.

Its other options have the Trainer's names, for `wattshed try` to vary. On a simulated GPU,
precision, compilation and experts change the time by factors that are made up.

Nothing else here knows of Wattshed, whose hooks add `joules_per_token` to the Trainer's logs.
"""

import argparse
import json
import random
import tempfile
import time
from typing import Any

import datasets
import tokenizers
import torch
import transformers
from trl import SFTConfig, SFTTrainer

from wattshed import sim

UNITS = {
    "energy": "joule",
    "power": "watt",
    "force": "newton",
    "pressure": "pascal",
    "frequency": "hertz",
    "charge": "coulomb",
    "current": "ampere",
    "voltage": "volt",
    "resistance": "ohm",
    "capacitance": "farad",
    "inductance": "henry",
    "temperature": "kelvin",
}
QUESTIONS = ("What is the unit of {}?", "Which unit measures {}?", "Name the unit of {}.")
REMARKS = ("Be brief.", "Use the SI.", "This is for a physics class.", "I have forgotten it.")

# On the simulated GPU. A backward pass takes twice as long as a forward pass.
FORWARD_S_PER_TOKEN, ALL_REDUCE_S, OPTIMIZER_S = 0.016, 0.02, 0.02
TIME_FACTORS = {"fp32": 3.0, "tf32": 1.6, "bf16": 1.0, "compiled": 0.8, "moe": 0.6}
COMPILING_S = 5

PACKED_LENGTH = 32


class SimulatedGpu(transformers.TrainerCallback):
    """Does nothing outside `wattshed simulate`. Running a step ahead hides the CPU's time."""

    def __init__(self, model: Any, ranks: int, options: argparse.Namespace) -> None:
        self.ranks, self.forward_s = ranks, 0.0
        precision = "bf16" if options.bf16 else "tf32" if options.tf32 else "fp32"
        self.token_s = FORWARD_S_PER_TOKEN * TIME_FACTORS[precision]
        self.token_s *= TIME_FACTORS["compiled"] if options.torch_compile else 1
        self.token_s *= TIME_FACTORS["moe"] if options.model == "tiny-moe" else 1
        self.compiles = options.torch_compile and not torch.cuda.is_available()
        model.get_input_embeddings().register_forward_pre_hook(self.before_forward)
        model.base_model.register_forward_hook(self.after_layers)

    def before_forward(self, module: Any, inputs: Any) -> None:
        if self.compiles:
            time.sleep(COMPILING_S)
            self.compiles = False
        self.forward_s = self.token_s * inputs[0].numel()
        sim.charge("forward", self.forward_s, wait=False)

    def after_layers(self, module: Any, inputs: Any, output: Any) -> None:
        sim.collective(0, self.ranks)  # in which the trainer gathers its metrics
        output[0].register_hook(lambda _: sim.charge("backward", 2 * self.forward_s, wait=False))

    def on_pre_optimizer_step(self, *_: Any, **__: Any) -> None:
        sim.collective(ALL_REDUCE_S, self.ranks)
        sim.charge("optimizer", OPTIMIZER_S, wait=False)
        sim.synchronize(ahead=1)


class PrintLogs(transformers.TrainerCallback):
    """Prints each log as a line of JSON, since the Trainer's own printer rounds the loss."""

    def on_log(self, args: Any, state: Any, control: Any, logs: Any, **_: Any) -> None:
        if state.is_world_process_zero:
            print(json.dumps({"step": state.global_step, **logs}), flush=True)


def make_dataset() -> Any:
    chance, rows = random.Random(0), []
    for quantity in chance.choices(list(UNITS), k=500):
        remarks = chance.sample(REMARKS, chance.choice((0, 0, 1, 1, 2, 4)))
        prompt = " ".join([*remarks, chance.choice(QUESTIONS).format(quantity)])
        rows.append({"prompt": prompt, "completion": f" The {UNITS[quantity]}."})
    return datasets.Dataset.from_list(rows)


def make_tiny_model(dataset: Any, has_experts: bool) -> tuple[Any, Any]:
    """Returns an untrained model, and a tokenizer that knows the dataset's words."""
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel())
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.train_from_iterator(
        (row["prompt"] + row["completion"] for row in dataset),
        tokenizers.trainers.WordLevelTrainer(special_tokens=["<end>"]),
    )
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>")
    if has_experts:
        experts = transformers.MixtralConfig(
            vocab_size=len(tokenizer),
            hidden_size=64,
            intermediate_size=64,
            num_hidden_layers=1,
            num_attention_heads=2,
            num_key_value_heads=2,
            num_local_experts=4,
            bos_token_id=0,
            eos_token_id=0,
        )
        return transformers.MixtralForCausalLM(experts), tokenizer
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), n_embd=64, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
    )
    return transformers.GPT2LMHeadModel(config), tokenizer


def parse_options(has_gpu: bool) -> argparse.Namespace:
    def is_true(word: str) -> bool:
        return word.lower() in ("true", "yes", "1")

    parser = argparse.ArgumentParser()
    parser.add_argument(
        "--model",
        "--model_name_or_path",
        default="distilbert/distilgpt2" if has_gpu else "tiny",
        help="a pretrained model, or an untrained one: tiny or tiny-moe",
    )
    parser.add_argument("--steps", "--max_steps", type=int, default=120)
    parser.add_argument("--batch", "--per_device_train_batch_size", type=int, default=1)
    parser.add_argument("--gradient_accumulation_steps", type=int, default=1)
    parser.add_argument("--logging_steps", type=int, default=1)
    parser.add_argument("--bf16", type=is_true, default=True)
    parser.add_argument("--tf32", type=is_true)
    parser.add_argument("--torch_compile", type=is_true, default=False)
    parser.add_argument("--packing", type=is_true, default=False)
    parser.add_argument("--output_dir", help="by default a temporary folder")
    parser.add_argument("--only", default="", help="train only parameters with this in their name")
    return parser.parse_args()


def main() -> None:
    has_gpu = torch.cuda.is_available()
    options = parse_options(has_gpu)
    pretrained = options.model not in ("tiny", "tiny-moe")

    datasets.disable_progress_bars()
    transformers.set_seed(0)
    dataset, tokenizer = make_dataset(), None
    if pretrained:
        model = transformers.AutoModelForCausalLM.from_pretrained(options.model)
    else:
        model, tokenizer = make_tiny_model(dataset, has_experts=options.model == "tiny-moe")
    for name, parameter in model.named_parameters():
        parameter.requires_grad = options.only in name

    with tempfile.TemporaryDirectory() as checkpoints:
        config = SFTConfig(
            options.output_dir or checkpoints,
            use_cpu=not has_gpu,
            bf16=has_gpu and options.bf16,
            tf32=options.tf32 if has_gpu else None,
            torch_compile=has_gpu and options.torch_compile,
            packing=options.packing,
            max_length=PACKED_LENGTH if options.packing else None,
            activation_checkpointing=False,
            per_device_train_batch_size=options.batch,
            gradient_accumulation_steps=options.gradient_accumulation_steps,
            ddp_find_unused_parameters=False,
            learning_rate=1e-4 if pretrained else 3e-3,
            lr_scheduler_type="constant",
            max_steps=options.steps,
            logging_steps=options.logging_steps,
            save_strategy="no",
            disable_tqdm=True,
        )
        trainer = SFTTrainer(
            model,
            config,
            train_dataset=dataset,
            processing_class=tokenizer,
            callbacks=[SimulatedGpu(model, config.world_size, options), PrintLogs()],
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
        sim.synchronize()


if __name__ == "__main__":
    main()
