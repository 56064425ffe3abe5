"""The real GRPOTrainer under `run --budget`, on the CPU and simulated GPUs."""

import json
import sys
import types
import unittest
from itertools import groupby
from unittest import mock

import transformers
import trl.generation.vllm_generation
import trl.trainer.grpo_trainer

from cli.harness import ROOT, Case
from frameworks import grpo_job
from frameworks.grpo_job import BATCH, GROUP, LIGHT_WAVE
from frameworks.launching import ENV, WATTSHED
from wattshed import _annotations, _trl, _waves

# Under Slurm's --gpu-freq nothing may change a GPU, as for a user with no privilege.
UNPRIVILEGED = {**ENV, "PYTHONPATH": str(ROOT / "tests"), "SLURM_GPU_FREQ": "high"}


class Live(Case):
    def train(self, ranks, plan, *options):
        job = (sys.executable, "-m", "frameworks.grpo_job", ranks, json.dumps(plan))
        run = (WATTSHED, "run", *options, "-o", "run", "--") if options else ()
        self.call(WATTSHED, "simulate", "--gpus", ranks, "--", *run, *job, env=UNPRIVILEGED)
        return [self.read_json(f"seen-{rank}.json") for rank in range(ranks)]

    def follow_budget(self, ranks):
        plan = [(600 * ranks, BATCH), (228 * ranks, LIGHT_WAVE), (600 * ranks, BATCH)]
        (self.folder / "budget").write_text(str(plan[0][0]))
        options = ("--budget-file", "budget", "--steer", "concurrency", "--window", 0)
        options += ("--violations", "5%")  # so that a few batches repay a try of the wrong size
        seen = self.train(ranks, plan, *options)
        self.assertLess(seen[0]["steps"], grpo_job.MAX_STEPS, "the waves never settled")

        for rank in seen:
            batches = rank["batches"]
            self.assertEqual(len(batches), rank["steps"])
            self.assertTrue(rank["learned"])
            self.assertEqual(
                [batch["waves"] for batch in batches],
                [batch["waves"] for batch in seen[0]["batches"]],
            )
            ends = [list(run)[-1] for _, run in groupby(batches, lambda batch: batch["budget"])]
            self.assertEqual([batch["waves"] for batch in ends], [[BATCH], [4] * 4, [BATCH]])
            for batch in batches:
                self.assertEqual(sum(batch["waves"]), BATCH)
                self.assertEqual({len(list(run)) for _, run in groupby(batch["words"])}, {GROUP})
                for prompt, completion, word in zip(
                    batch["prompts"], batch["completions"], batch["words"], strict=True
                ):
                    self.assertEqual(set(completion.split()), {word})
                    self.assertEqual(prompt.split()[-1], word)

        budget = self.read_json("run/summary.json")["budget"]
        self.assertEqual((budget["work_unit"], budget["throttled_share"]), ("tokens", None))
        self.assertGreater(budget["uncontrolled"]["work_per_j"], budget["run"]["work_per_j"])
        return seen

    def test_one_process_follows_a_changing_budget_with_the_same_prompts_as_without(self):
        [steered] = self.follow_budget(1)
        alone = []
        with mock.patch.dict("os.environ", {"HF_HOME": str(self.folder)}):
            trainer = grpo_job.make_trainer(alone, [grpo_job.FollowPlan(steered["steps"], alone)])
            trainer.args.output_dir = str(self.folder)
            trainer.train()
        self.assertEqual({tuple(batch["waves"]) for batch in alone}, {(BATCH,)})
        self.assertEqual(
            [batch["prompts"] for batch in steered["batches"]],
            [batch["prompts"] for batch in alone],
        )

    def test_two_processes_agree_on_each_batchs_waves(self):
        self.follow_budget(2)

    def test_a_worker_gives_its_nodes_share_before_any_step(self):
        job = ("env", "WORLD_SIZE=8", "LOCAL_WORLD_SIZE=2", sys.executable, "-c", "import torch")
        run = (WATTSHED, "run", "--budget", "1kW", "-o", "run", "--")
        self.call(WATTSHED, "simulate", "--gpus", 1, "--", *run, *job, env=ENV)
        self.assertEqual(self.read_json("run/summary.json")["budget"]["node_share"], 0.25)

    def test_the_guides_example_is_held(self):
        job = (sys.executable, ROOT / "examples/grpo.py", "--steps", 5)
        run = (WATTSHED, "run", "--budget", "250W", "--violations", "0%", "-o", "run", "--")
        self.call(WATTSHED, "simulate", "--gpus", 1, "--", *run, *job, env=ENV)
        summary = self.read_json("run/summary.json")
        budget = summary["budget"]
        self.assertEqual((budget["work_unit"], budget["over_budget"]), ("tokens", 0))
        self.assertGreater(budget["throttled_share"], 0)


class Engine:
    """Stands in for vLLM's engine, which needs a GPU."""

    def __init__(self):
        self.calls = []

    def wake_up(self, **_):
        self.calls.append("wake")

    def sleep(self, **_):
        self.calls.append("sleep")

    def generate(self, prompts, sampling_params, use_tqdm):
        self.calls.append(len(prompts))
        return [
            types.SimpleNamespace(
                prompt_token_ids=prompt["prompt_token_ids"],
                outputs=[
                    types.SimpleNamespace(
                        token_ids=prompt["prompt_token_ids"],
                        logprobs=[{0: types.SimpleNamespace(logprob=0.0, rank=1)}],
                    )
                ],
            )
            for prompt in prompts
        ]


class Client:
    """Stands in for the client of a vLLM server."""

    def __init__(self, **extras):
        self.calls, self.extras = [], extras

    def generate(self, prompts, n, features=None, **_):
        self.calls.append(len(prompts) * n)
        completions = [prompt for prompt in prompts for _ in range(n)]
        logprobs = [[[0.0]] for _ in completions]
        return dict(
            prompt_ids=prompts, completion_ids=completions, logprobs=logprobs, **self.extras
        )


def hook(trainer):
    """Hooks one trainer, as under --steer, and leaves its class alone."""
    trainer.__class__ = type("Hooked", (type(trainer),), {})
    with (
        mock.patch.dict("os.environ", WATTSHED_STEER="1"),
        mock.patch.object(_annotations.Session, "active", True),
    ):
        _trl.install(types.SimpleNamespace(GRPOTrainer=type(trainer)))
    return trainer


def waves_of(size):
    return mock.patch.object(
        _annotations, "batch_begin", return_value=_annotations.Batch(size, 0, 0)
    )


class Evaluation(Case):
    def test_it_keeps_the_size_of_the_last_waves_and_is_neither_a_batch_nor_counted(self):
        batches = []
        trainer = grpo_job.make_trainer(
            batches,
            [grpo_job.FollowPlan(2, batches)],
            eval_strategy="steps",
            eval_steps=1,
            eval_on_start=True,
            num_generations_eval=2,
            per_device_eval_batch_size=6,
        )
        trainer.args.output_dir = str(self.folder)
        trainer.remove_callback(transformers.PrinterCallback)
        with waves_of(4) as ask, mock.patch.object(_annotations, "count_tokens") as count:
            hook(trainer).train()

        self.assertEqual(
            [batch["waves"] for batch in batches], [[6], [4], *[[4] * 4, [3, 3], [4]] * 2]
        )
        self.assertEqual((ask.call_count, count.call_count), (2, 2))
        for batch in batches:
            for completion, word in zip(batch["completions"], batch["words"], strict=True):
                self.assertEqual(set(completion.split()), {word})


class Backends(unittest.TestCase):
    """The hooks around TRL's own code for each backend, with the wave size chosen by the test."""

    def generate(self, size, images=None, fields=None, use_vllm=True, **backend):
        class Trainer(trl.trainer.grpo_trainer.GRPOTrainer):
            def _generate(self, ids):
                return self._generate_single_turn(ids, images, fields or {}, GROUP)

        self.trainer = trainer = grpo_job.make_trainer([])
        trainer.__class__, trainer.use_vllm, trainer._last_loaded_step = Trainer, use_vllm, 0
        hook(trainer)
        trainer.model.train()
        wrapper = trl.generation.vllm_generation
        trainer.vllm_generation = object.__new__(wrapper.VLLMGeneration)
        unused = "temperature top_p top_k min_p repetition_penalty max_completion_length logprobs"
        unused += " structured_outputs_regex return_sampling_mask _llm_weights_sleeping"
        vars(trainer.vllm_generation).update(
            dict.fromkeys(unused.split()),
            accelerator=trainer.accelerator,
            model=trainer.model,
            generation_kwargs={},
            tensor_parallel_size=1,
            enable_sleep_mode=True,
            **backend,
        )

        prompts = [[3 + at // GROUP] for at in range(BATCH)]
        with (
            waves_of(size) as ask,
            mock.patch.object(wrapper, "SamplingParams", dict, create=True),
        ):
            completions = trainer._generate(prompts)[0]
        self.assertEqual([completion[:1] for completion in completions], prompts)
        return ask.call_args.kwargs

    def test_a_servers_batch_is_split_between_groups(self):
        client = Client()
        asked = self.generate(8, mode="server", vllm_client=client)
        self.assertEqual((asked["served"], asked["granule"]), (True, GROUP))
        self.assertEqual(client.calls, [8, 8])
        self.assertNotIn("generate", vars(client))

    def test_waves_that_cannot_be_joined_are_generated_again_whole(self):
        client = Client(seconds=1.5)
        with mock.patch.object(_trl, "warn_disabled") as warned:
            self.generate(8, mode="server", vllm_client=client)
        self.assertEqual(client.calls, [8, 8, 16])
        self.assertIn("cannot be joined", str(warned.call_args))

    def test_a_sleeping_engine_wakes_once_for_all_the_waves(self):
        engine = Engine()
        self.assertFalse(self.generate(6, mode="colocate", llm=engine)["served"])
        self.assertEqual(engine.calls, ["wake", 5, 5, 6, "sleep"])

    def test_the_fields_of_a_batch_without_images_are_split_with_it(self):
        generate, seen = grpo_job.EchoModel.generate, []

        def record_types(model, token_type_ids, **options):
            seen.append(token_type_ids.flatten().tolist())
            return generate(model, **options)

        fields = {"token_type_ids": [[at] for at in range(BATCH)]}
        with mock.patch.object(grpo_job.EchoModel, "generate", record_types):
            self.generate(8, fields=fields, use_vllm=False)
        self.assertEqual(seen, [list(range(8)), list(range(8, 16))])

    def test_a_batch_with_images_stays_whole(self):
        with mock.patch.object(_trl, "warn_disabled") as warned:
            self.generate(4, images=[[object()]] * BATCH, use_vllm=False)
        self.assertEqual(self.trainer.model.waves, [BATCH])
        self.assertIn("images", str(warned.call_args))


AGREEMENT = """
import pathlib, torch, torch.distributed as dist
from wattshed import _waves

def run(rank):
    _waves._JOIN_TIMEOUT_S = 1
    dist.init_process_group("gloo", f"file://{pathlib.Path.cwd()}/store", rank=rank, world_size=2)
    together = _waves.Agreement()
    found = [together.reach(size, 16) for size in [(8, 4), (4, _waves.WHOLE)][rank]]
    if rank == 1:
        dist.barrier()  # so that it comes too late
    found.append(_waves.Agreement().reach(4, 16))
    if rank == 0:
        dist.barrier()
    pathlib.Path(f"found-{rank}").write_text(repr(found))
    dist.barrier()

torch.multiprocessing.start_processes(run, nprocs=2, start_method="fork")
"""


class Ranks(Case):
    def test_the_smallest_wave_wins_and_a_rank_that_fails_or_is_missing_keeps_batches_whole(self):
        done = self.call(sys.executable, "-c", AGREEMENT, env=ENV)
        for rank in range(2):
            self.assertEqual(
                (self.folder / f"found-{rank}").read_text(), "[(4, 4), (16, 1), (16, 1)]"
            )
        self.assertIn("not every rank is under --steer", done.stderr)

    def test_waves_cover_a_batch_once_and_in_order(self):
        for count in range(1, 40):
            for waves in range(1, 45):
                parts = [list(range(count))[part] for part in _waves.split(count, waves)]
                self.assertEqual(_waves.join(parts), list(range(count)))
                self.assertEqual(len(parts), min(waves, count))
                self.assertLessEqual(max(map(len, parts)) - min(map(len, parts)), 1)
