"""`wattshed try` on the real Trainer."""

import os
import sys
from pathlib import Path

from cli.harness import ROOT, Case
from frameworks import wasteful_job
from frameworks.launching import ENV, FAILURES, WATTSHED
from frameworks.mark_log import Notes, record


def save_in_a_trial(train):
    os.environ["WATTSHED_TRIAL"] = str(Path("trial").resolve())
    wasteful_job.stall = lambda *_: None
    Notes()
    train()
    return {path.parts[0] for path in Path().rglob("*") if path.is_file()}


def remove_in_a_trial():
    os.environ["WATTSHED_TRIAL"] = str(Path("trial").resolve())
    Notes()
    from lightning.pytorch.strategies import SingleDeviceStrategy

    Path("real.ckpt").touch()
    SingleDeviceStrategy().remove_checkpoint("real.ckpt")
    return Path("real.ckpt").exists()


class Trainer(Case):
    def test_a_trial_removes_no_real_checkpoint(self):
        self.assertTrue(record(remove_in_a_trial, hooked=False).result)

    def test_a_trial_saves_in_its_own_folder_although_the_script_names_another(self):
        for train in wasteful_job.trainer, wasteful_job.lightning:
            with self.subTest(train.__name__):
                self.assertEqual(record(save_in_a_trial, train, hooked=False).result, {"trial"})

    def test_the_cheapest_of_six_variants_is_chosen(self):
        server = (
            WATTSHED,
            "measure",
            "--interval",
            60,
            "--",
            sys.executable,
            "-m",
            "frameworks.try_job",
        )
        options = "--vary", "precision=fp32,bf16,tf32", "--vary", "batch=1,4", "--margin", "10%"
        client = sys.executable, "-I", "-S", "-c", "CLIENT", "{precision}", "{batch}", "{trial}"
        paths = [ENV.get("PYTHONPATH", ""), str(ROOT / "tests")]
        done = self.call(
            *(WATTSHED, "simulate", "--gpus", 1, "--no-daemon", "--", *server),
            *(WATTSHED, "try", "-o", "t", *options, "--", *client),
            env=ENV | {"PYTHONPATH": ":".join(filter(None, paths))},
        )
        for log in self.folder.glob("t/*/output.log"):
            self.assertNotRegex(log.read_text(), FAILURES)
        result = self.read_json("t/summary.json")
        chosen = result["runs"][result["recommended"]]
        self.assertEqual(chosen["settings"], {"precision": "bf16", "batch": "4"}, done.stdout)
        self.assertEqual([run["status"] for run in result["runs"]], ["measured"] * 7)
        self.assertEqual(result["work_unit"], "tokens")
        self.assertEqual([run["batch"] for run in result["runs"]], [1, 4, 1, 4, 1, 4, 1])
        for run in result["runs"]:
            self.assertAlmostEqual(run["quality_loss"], 0, delta=0.05)
