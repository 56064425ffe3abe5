"""The findings of real jobs, and what the hooks take for an evaluation or a checkpoint."""

import pickle
import sys
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn
from torch.utils.data import DataLoader

import wattshed
from cli.harness import ROOT, Case
from frameworks.launching import ENV, FAILURES, WATTSHED
from frameworks.mark_log import record
from wattshed import _annotations
from wattshed._watcher import watch

OPTIONS = {"trainer": "save_steps", "lightning": "ModelCheckpoint", "loop": "async_save"}


class Findings(Case):
    def measure(self, name):
        (self.folder / name).mkdir()
        job = ("env", "-C", name, sys.executable, "-m", "frameworks.wasteful_job", name)
        measure = (WATTSHED, "measure", "-o", f"{name}/run", "--", *job)
        env = {**ENV, "PYTHONPATH": str(ROOT / "tests")}
        return self.call(WATTSHED, "simulate", "--gpus", 1, "--", *measure, env=env).stderr

    def test_padding_input_evaluation_and_checkpoints_have_their_true_shares(self):
        with ThreadPoolExecutor() as pool:
            printed = dict(zip(OPTIONS, pool.map(self.measure, OPTIONS), strict=True))
        for name, option in OPTIONS.items():
            summary = self.read_json(f"{name}/run/summary.json")
            shares = summary["job"]["energy_shares"]
            truth_j = self.read_json(f"{name}/truth.json")
            found = {finding["kind"]: finding for finding in summary["findings"]}
            self.assertNotRegex(printed[name], FAILURES)
            self.assertEqual(len(truth_j), 4)
            for kind, energy_j in truth_j.items():
                share, truth = shares[kind.replace("-", "_")], energy_j / summary["energy_j"]
                print(f"simulated: {name}, {kind}: {share:.1%} found, {truth:.1%} true")
                with self.subTest(job=name, kind=kind):
                    self.assertAlmostEqual(share, truth, delta=0.03)
                    if share >= 0.05:  # a slow host's start-up makes every other share smaller
                        self.assertEqual(found[kind]["share"], share)
                        self.assertIn(found[kind]["advice"], printed[name])
            if "checkpoint" in found:
                self.assertIn(option, found["checkpoint"]["advice"])


def marks_of(script):
    """Runs a script after one training step, and gives its words among the hooks' marks."""
    words = []
    brackets = {"ws_phase_end": "]", "ws_input_begin": "<", "ws_input_end": ">"}

    def call(function, *arguments, **_):
        if function == "ws_phase_begin":
            words.append(f"{arguments[0].decode()}[")
        elif function in brackets:
            words.append(brackets[function])

    _annotations.Session.active, _annotations._call = True, call
    watch()
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def step():
        model(torch.ones(2)).sum().backward()
        optimizer.step()

    torch.save({}, "before-training.pt")
    model.eval().train()
    step()
    script(model, step, words.append)
    return " ".join(words).replace("[ ", "[").replace(" ]", "]")


def switches_mode(model, step, log):
    model.eval()
    log("evaluate")
    torch.save(model.state_dict(), "best.pt")
    model.train()
    log("train")


def stays_in_evaluation_mode(model, step, log):
    model.eval()
    log("evaluate")
    step()
    log("train")
    step()


def only_disables_gradients(model, step, log):
    with torch.no_grad():
        for _ in DataLoader(range(2)):
            log("evaluate")
    log("train")


def switches_other_modules(model, step, log):
    nn.Linear(2, 2).eval()
    model[0].eval()
    log("train")


def always_trains_in_evaluation_mode(model, step, log):
    for _ in range(5):
        model.train().eval()
        step()


def marks_its_own_phases(model, step, log):
    model.eval()
    with wattshed.phase("own"):
        model.train().eval()
    model.train()


def saves_in_other_ways(model, step, log):
    import safetensors.torch
    import torch.distributed.checkpoint as checkpoint

    pickle.dumps(torch.ones(2))
    background = threading.Thread(target=torch.save, args=({}, "background.pt"))
    background.start()
    background.join()
    log("then")
    safetensors.torch.save_model(model, "model.safetensors")
    checkpoint.save(model.state_dict(), checkpoint_id="sharded", no_dist=True)


def loads_slowly(model, step, log):
    loader = iter(DataLoader(range(3), collate_fn=lambda _: time.sleep(0.002)))
    next(loader)
    log("first")
    next(loader)
    log("second")
    with ThreadPoolExecutor() as pool:
        pool.submit(next, loader).result()


class Marks(unittest.TestCase):
    def test_a_plain_loop_has_only_its_evaluations_checkpoints_and_slow_fetches_marked(self):
        scripts = {
            switches_mode: "evaluation[evaluate checkpoint[]] train",
            stays_in_evaluation_mode: "evaluation[evaluate] train",
            only_disables_gradients: "evaluation[evaluate evaluate] train",
            switches_other_modules: "train",
            always_trains_in_evaluation_mode: "evaluation[] evaluation[] evaluation[]",
            marks_its_own_phases: "evaluation[] own[]",
            saves_in_other_ways: "then checkpoint[] checkpoint[]",
            loads_slowly: "first < > second",
        }
        for script, marks in scripts.items():
            with self.subTest(script.__name__):
                self.assertEqual(record(marks_of, script, hooked=False).result, marks)
