"""Fine-tunes a pretrained model with TRL's SFTTrainer, to answer questions about units:

    wattshed measure --carbon 400 -o runs/measured -- python examples/sft.py
    wattshed run --sudo --slowdown 5% --carbon 400 -o runs/tuned -- python examples/sft.py
    wattshed compare runs/measured runs/tuned
    wattshed analyze runs/tuned

Without a GPU, put `wattshed simulate --gpus 1 --` before the first two commands and leave out
`--sudo`. The model then trains on the CPU, and `simulate_gpu_time` tells the simulated GPU how long
each pass takes. `--only h.5` trains just the last block, which is much quicker on a CPU.

Nothing else here knows of Wattshed, whose hooks add `joules_per_token` to the Trainer's logs.
"""

import argparse
import json
import tempfile
from typing import Any

import datasets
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

SIMULATED_FORWARD_S = 0.3


def simulate_gpu_time(module: Any, inputs: Any, output: Any) -> None:
    """Does nothing outside `wattshed simulate`."""
    sim.charge("forward", SIMULATED_FORWARD_S)
    if output[0].requires_grad:
        output[0].register_hook(lambda _: sim.charge("backward", 2 * SIMULATED_FORWARD_S))


class PrintLogs(transformers.TrainerCallback):
    """Prints each log as a line of JSON, since the Trainer's own printer rounds the loss."""

    def on_log(self, args: Any, state: Any, control: Any, logs: Any, **_: Any) -> None:
        if state.is_world_process_zero:
            print(json.dumps({"step": state.global_step, **logs}), flush=True)


def make_dataset() -> Any:
    return datasets.Dataset.from_list(
        [
            {"prompt": question.format(quantity), "completion": f" The {unit}."}
            for quantity, unit in UNITS.items()
            for question in QUESTIONS
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--only", default="", help="train only parameters with this in their name")
    options = parser.parse_args()

    model = transformers.AutoModelForCausalLM.from_pretrained(options.model)
    for name, parameter in model.named_parameters():
        parameter.requires_grad = options.only in name
    model.base_model.register_forward_hook(simulate_gpu_time)

    with tempfile.TemporaryDirectory() as checkpoints:
        config = SFTConfig(
            checkpoints,
            use_cpu=not torch.cuda.is_available(),
            bf16=torch.cuda.is_available(),
            activation_checkpointing=False,
            per_device_train_batch_size=options.batch,
            learning_rate=1e-4,
            lr_scheduler_type="constant",
            max_steps=options.steps,
            logging_steps=1,
            save_strategy="no",
            disable_tqdm=True,
        )
        trainer = SFTTrainer(model, config, train_dataset=make_dataset(), callbacks=[PrintLogs()])
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()


if __name__ == "__main__":
    main()
