"""doctor, on simulated machines with something wrong."""

import json
import signal

from .harness import WATTSHED, Case, Machine


class Doctor(Case):
    def examine(self, *options, inside=(), status=0):
        simulate = [WATTSHED, "simulate", "--gpus=2", "--totals=totals.json", *options, "--"]
        done = self.call(*simulate, *inside, WATTSHED, "doctor", "--json", status=status)
        self.assertEqual(
            sum(gpu["setter_calls"] for gpu in self.read_json("totals.json")["by_gpu"]), 0
        )
        return json.loads(done.stdout)

    def assert_only(self, reply, grade, subject, text):
        found = [finding for finding in reply["findings"] if finding["grade"] != "ok"]
        self.assertEqual([(f["grade"], f["subject"]) for f in found], [(grade, subject)], found)
        self.assertIn(text, f"{found[0]['text']} {found[0]['remedy']}")
        self.assertEqual(reply["can_save"], grade == "note")

    def test_a_healthy_machine(self):
        reply = self.examine("--power-limit=300", "--counter-period=250ms")
        self.assertEqual((reply["can_measure"], reply["can_save"]), (True, True))
        self.assertEqual((reply["basis"], reply["warnings"]), ("simulated", []))
        self.assertEqual({finding["grade"] for finding in reply["findings"]}, {"ok"})
        self.assertEqual([gpu["limit_w"] for gpu in reply["by_gpu"]], [300, 300])
        self.assertAlmostEqual(reply["by_gpu"][0]["counter_period_s"], 0.25, delta=0.1)

    def test_each_flaw_of_one_gpu_is_named_and_leaves_the_other_measurable(self):
        cases = [
            ("mig", "no saving", "whole GPUs"),
            ("power-smoothing", "note", "above 240 W"),
            ("stuck-sensor", "no measuring", "stuck"),
            ("nvmlDeviceGetTotalEnergyConsumption,code=3", "note", "integrated from power"),
            ("nvmlDeviceGetFieldValues,code=13", "note", "instant power"),
            ("nvmlDevice*,code=15", "no measuring", "NVML error 15"),
            ("nvmlDeviceGetName,hang", "no measuring", "does not answer"),
        ]
        for fault, grade, text in cases:
            with self.subTest(fault):
                reply = self.examine("--fault", f"{fault},gpu=1")
                self.assert_only(reply, grade, "GPU 1", text)
                self.assertTrue(reply["can_measure"])

    def test_no_gpu_is_a_failure_with_a_remedy(self):
        reply = self.examine("--fault", "nvmlInit_v2,code=9", "--no-daemon", status=1)
        self.assert_only(reply, "no measuring", "Driver", "not loaded")
        reply = self.examine(inside=["env", "CUDA_VISIBLE_DEVICES=-1"], status=1)
        self.assert_only(reply, "no measuring", "Driver", "unset")

    def test_only_visible_gpus_are_examined(self):
        reply = self.examine("--fault", "mig,gpu=0", inside=["env", "CUDA_VISIBLE_DEVICES=1"])
        self.assertEqual((len(reply["by_gpu"]), reply["can_save"]), (1, True))

    def test_slurm_and_a_container_without_the_capability(self):
        reply = self.examine(inside=["env", "SLURM_GPU_FREQ=low"])
        self.assert_only(reply, "no saving", "Slurm", "--gpu-freq")
        reply = self.examine("--no-daemon", inside=["unshare", "--map-root-user"])
        self.assert_only(reply, "no saving", "Privilege", "CAP_SYS_ADMIN")
        reply = self.examine("--no-daemon", inside=["unshare", "--map-user=1234"])
        self.assert_only(reply, "no saving", "Privilege", "--allow-user 1234")

    def test_a_daemon_that_is_stopped(self):
        machine = Machine(self, "--gpus=1", "--no-daemon")
        daemon = machine.start_daemon()
        machine.suspend(daemon.pid)
        self.addCleanup(daemon.send_signal, signal.SIGCONT)
        text = self.call(WATTSHED, "doctor", env=machine.env).stdout
        self.assertRegex(text, r"^Wattshed can measure 1 simulated GPU here, but cannot save")
        self.assertIn("does not answer", text)
        self.assertEqual(machine.journal(), [])
