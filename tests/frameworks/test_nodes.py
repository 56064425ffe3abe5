"""Real DDP jobs that span two simulated machines, under each launcher.

What such a job saves is in tests/unit/test_balancing.c.
"""

import sys
from pathlib import Path

from cli.harness import FOR_EVER, TOP_MHZ, Case, said

from . import nodes_job
from .launching import BIN, ENV, WATTSHED
from .mark_log import record_ranks

JOB = nodes_job.__file__
RUN = (WATTSHED, "run", "--slowdown", "10%", "-o", "run", "--")


def machine(node, gpus=1):
    """Machines with different seeds have different GPUs."""
    options = ("--gpus", gpus, "--seed", node + 1, "--totals", f"node{node}.json")
    return (WATTSHED, "simulate", *options, "--")


class Nodes(Case):
    def setUp(self):
        super().setUp()
        self.port = self.reserve_port()
        self.env = {**ENV, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(self.port)}

    def together(self, *commands, until=None):
        """Runs a command for each node, and gives the first one's output and all their errors."""
        nodes = [self.start(*command, env=self.env) for command in commands]
        if until:
            self.await_progress(nodes[0], "it is far enough", until)
            (self.folder / "stop").touch()
        outputs, errors = zip(*(node.communicate(timeout=200) for node in nodes))
        self.assertEqual([node.returncode for node in nodes], [0] * len(nodes), errors)
        return outputs[0], errors

    def torchrun(self, node, ranks):
        place = ("--nnodes", 2, "--node-rank", node, "--nproc-per-node", ranks)
        return (BIN / "torchrun", *place, "--master-addr", "127.0.0.1", "--master-port", self.port)

    def bare(self, rank):
        """With no launcher the store is in rank 0, and ends with its process group."""
        return ("env", f"RANK={rank}", "WORLD_SIZE=2")

    def gpus(self):
        gpus = [gpu for node in (0, 1) for gpu in self.read_json(f"node{node}.json")["by_gpu"]]
        self.assertFalse(any(gpu["locked"] for gpu in gpus))
        return gpus

    def assert_one_report(self, stderr, steps):
        """Marks begin after two steps, and the job exits right after its last mark."""
        summary = self.read_json("run/summary.json")
        self.assertEqual((summary["gpus"], summary["steps"]), (len(self.gpus()), steps - 2), stderr)
        self.assertEqual(stderr.count(" steps on "), 1, stderr)
        # PyTorch labels what a rank logs. A launcher's agents use the store too, on their own.
        self.assertNotRegex(stderr, r"\[rank\d+\].*TCPStore")
        return summary

    def test_torchrun_slows_a_light_node_for_a_heavy_one_and_the_losses_are_bit_for_bit_the_same(
        self,
    ):
        def is_planned():
            """At 10% slowdown no plan comes near this clock, so only balancing gives it."""
            clocks = [row["core_mhz"] for row in self.read_steps(2) if row["kind"] == "plan"]
            return sum(int(mhz or TOP_MHZ) < 0.78 * TOP_MHZ for mhz in clocks) >= 10

        jobs = [(*self.torchrun(node, ranks), JOB, FOR_EVER) for node, ranks in enumerate((2, 1))]
        tuned, errors = self.together(
            (*machine(0, gpus=2), *RUN, *jobs[0]), (*machine(1), *RUN, *jobs[1]), until=is_planned
        )

        losses = [float(line) for line in tuned.splitlines()]
        self.assertLess(losses[-1], losses[0] / 2)
        plain = record_ranks(3, nodes_job.train, len(losses), hooked=False)
        self.assertEqual(losses, plain[0].result)

        summary = self.assert_one_report(errors[0], len(losses))
        self.assertEqual(said(errors[1]), [])
        self.assertIsNone(summary["obstacle"])
        self.assertGreaterEqual(summary["balancing"]["steps"], 5)

    def test_srun_starts_a_run_on_each(self):
        on_machine = (
            '"$0" simulate --gpus 1 --seed 1$SLURM_NODEID --totals node$SLURM_NODEID.json "$@"'
        )
        srun = (Path(__file__).with_name("slurm.sh"), "srun", "--nodes", 2)
        node = ("sh", "-c", on_machine, WATTSHED)
        done = self.call(*srun, *node, *RUN, sys.executable, JOB, 12, env=self.env)
        self.assertEqual(len(done.stdout.splitlines()), 12)
        self.assert_one_report(done.stderr, 12)
        self.assert_one_reason(done.stderr, "before it was learnt")

    def test_accelerate_launch(self):
        launch = (BIN / "accelerate", "launch", "--multi_gpu", "--num_machines", 2)
        launch += ("--num_processes", 2, "--main_process_ip", "127.0.0.1")
        launch += ("--main_process_port", self.port, "--machine_rank")
        output, errors = self.together(
            *((*machine(node), *RUN, *launch, node, JOB, 12, "accelerate") for node in (0, 1))
        )
        self.assertEqual(len(output.splitlines()), 12)
        self.assert_one_report("".join(errors), 12)

    def test_an_import_serves_ranks_that_nothing_wraps(self):
        self.env["WATTSHED_OPTIONS"] = "-o run"
        output, errors = self.together(
            *(
                (*machine(node), *self.bare(node), sys.executable, JOB, 12, "auto")
                for node in (0, 1)
            )
        )
        self.assertEqual(len(output.splitlines()), 12)
        self.assert_one_report(errors[0], 12)
        self.assertEqual(errors[1], "")

    def test_a_node_without_run_means_no_change_and_no_hang(self):
        job = (sys.executable, JOB, 12)
        output, errors = self.together(
            (*machine(0), *self.bare(0), *RUN, *job), (*machine(1), *self.bare(1), *job)
        )
        self.assertEqual(len(output.splitlines()), 12)
        self.assert_one_reason("".join(errors), "only 1 of the job's 2 ranks have reported")
        self.assertEqual([gpu["setter_calls"] for gpu in self.gpus()], [0, 0])
