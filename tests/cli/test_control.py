"""`control steer`, `sweep`, `train` and `evaluate`, and the same steering from Python."""

import json
import os
import subprocess
import sys

from .harness import BUILD, ROOT, WATTSHED, Case

POWER_W = {8: 500, 16: 600, 32: 700}
STORED_POLICY = ROOT / "tests/fixtures/policy/version-1.json"


def report(setting, **more):
    power_w = [POWER_W[setting]] * 10
    return json.dumps({"seconds": 10, "tokens": 100 * setting, "power_w": power_w, **more})


class Steer(Case):
    def open(self, *options):
        self.child = self.start(WATTSHED, "control", "steer", "--settings", "32,8,16", *options)
        self.assertEqual(self.child.stdout.readline(), '{"setting": 8}\n')
        self.reply = {"setting": 8}

    def tell(self, line):
        print(line, file=self.child.stdin, flush=True)
        return json.loads(self.child.stdout.readline())

    def play(self, turns, **more):
        for _ in range(turns):
            self.reply = self.tell(report(self.reply["setting"], **more))
        return self.reply

    def test_it_follows_the_budget_and_says_when_nothing_fits(self):
        self.open("--budget", "0.65kW")
        self.assertEqual(self.play(10), {"setting": 16})
        self.assertEqual(self.play(5, budget_w=750), {"setting": 32})
        reply = self.play(10, budget_w=400)
        self.assertEqual((reply["setting"], reply["state"]), (8, "nothing-fits"))
        self.assertIn("no setting fits 400 W", reply["notice"])
        _, said = self.child.communicate()
        self.assertEqual((self.child.returncode, said.count("no setting fits")), (0, 1))

    def test_a_bad_line_gets_an_error_and_changes_nothing(self):
        bad = {
            "": "not a line of JSON",
            "{\x01": "not a line of JSON",
            '{"seconds": NaN}': "not a line of JSON",
            "[1]": "an object",
            '{"seconds": 1, "power_w": [1]}': "tokens is missing",
            '{"seconds": "1", "tokens": 1, "power_w": [1]}': "seconds must be a number",
            '{"seconds": 1, "tokens": 1, "power_w": []}': "power_w must list",
            '{"seconds": 1, "tokens": 1, "power_w": [9e9, null]}': "reading 2",
            '{"seconds": 1, "tokens": 1, "power_w": [9e9], "budget_w": 0}': "budget",
            '{"seconds": 1, "tokens": 1, "power_w": [9e9], "setting": 7}': "not one of",
            '{"seconds": 1, "tokens": 1, "power_w": [9e9], "version": 2}': "later Wattshed",
        }
        self.open("--budget", 650)
        clean = [self.play(1) for _ in bad]
        self.open("--budget", 650)
        for (line, reason), expected in zip(bad.items(), clean):
            reply = self.tell(line)
            self.assertIn(reason, reply["error"])
            self.assertEqual(reply["setting"], self.reply["setting"])
            self.assertEqual(self.play(1), expected)

    def test_a_window_forgives_a_spike_that_single_readings_do_not(self):
        spiky = json.dumps({"seconds": 10, "tokens": 1, "power_w": [500] * 9 + [900], "setting": 8})
        for window, state in ("0", "nothing-fits"), ("5s", None):
            self.open("--budget", 650, "--window", window)
            self.assertEqual([self.tell(spiky) for _ in range(5)][-1].get("state"), state)

    def test_mistakes_in_options_are_named(self):
        for options, reason in (
            (["--settings=8"], "--budget is missing"),
            (["--budget=1"], "--settings is missing"),
            (["--budget=1", "--settings=8,8"], "given twice"),
            (["--budget=1", "--settings=8,x"], '"x"'),
            (["--budget=0", "--settings=8"], "above 0 W"),
            (["--budget=1", "--settings=8", "--violations=100%"], "below 100%"),
            (["--budget=1", "--settings=8", f"--policy={STORED_POLICY}"], "other settings"),
            (["--budget=1", f"--policy={ROOT / 'LICENSE'}"], "is not JSON"),
        ):
            done = self.call(WATTSHED, "control", "steer", *options, status=2, input="")
            self.assertIn(reason, done.stderr)
            self.assertEqual(done.stdout, "")

    def test_python_makes_the_same_choices(self):
        script = f"""
import wattshed
steering = wattshed.Steering([32, 8, 16], 650)
for turn in range(30):
    power_w = [{POWER_W}[steering.setting]] * 10
    try:
        steering.report(10, 1, [])
    except ValueError as error:
        assert "power_w" in str(error)
    budget_w = 400 if turn > 20 else None
    state = steering.report(10, 100 * steering.setting, power_w, budget_w=budget_w)
    print(steering.setting)
print(state)
try:
    wattshed.Steering([1, 1], 5)
except ValueError as error:
    print(error)
"""
        env = {"PYTHONPATH": ROOT / "python", "WATTSHED_LIBRARY": BUILD / "libwattshed.so"}
        done = self.call(sys.executable, "-B", "-c", script, env={**os.environ, **env})
        self.open("--budget", 650)
        replies = [self.play(1, budget_w=400 if turn > 20 else None) for turn in range(30)]
        expected = [str(reply["setting"]) for reply in replies]
        self.assertEqual(
            done.stdout.splitlines(), [*expected, "nothing-fits", "the setting 1 is given twice"]
        )


class Simulated(Case):
    def control(self, *words):
        return json.loads(self.call(WATTSHED, "control", *words, "--json").stdout)

    def test_a_sweep_shows_that_group_size_works_on_one_gpu_and_not_when_sharded(self):
        found = {}
        for job in "one-gpu", "sharded":
            result = self.control("sweep", "--job", job, "--rounds", 16, "-o", job)
            self.assertEqual((result["basis"], result["rounds"]), ("simulated", 16))
            found[job] = {lever["lever"]: lever["authority"] for lever in result["levers"]}
        self.assertEqual(len(found["sharded"]), 6)
        self.assertEqual(found["one-gpu"]["group-size"], "yes")
        self.assertEqual(found["sharded"]["group-size"], "no")
        self.assertEqual(found["sharded"]["concurrency"], "yes")

        lines = (self.folder / "sharded/turns.jsonl").read_text().splitlines()
        trials = [(turn["lever"], turn["setting"]) for turn in map(json.loads, lines)]
        size = len(trials) // 16
        rounds = [tuple(trials[at : at + size]) for at in range(0, len(trials), size)]
        self.assertEqual(len(set(rounds)), 16, "each round has an order of its own")
        self.assertEqual(len({frozenset(each) for each in rounds}), 1)

    def test_a_policy_goes_from_a_sweep_through_training_to_steering(self):
        self.control("sweep", "--job=sharded", "--levers=concurrency", "-o", "sweep")
        train = ("train", "sweep", "--budget=613.5", "--steps=30000", "-o", "policy.json")
        result = self.control(*train)
        self.assertEqual(result["settings"], [1, 2, 3, 4, 8])
        self.assertGreater(result["last_reward"], result["first_reward"] + 0.2)

        quiet = json.dumps({"seconds": 60, "tokens": 7000, "power_w": [540] * 120})
        steer = (WATTSHED, "control", "steer", "--budget=613.5", "--policy=policy.json")
        replies = self.call(*steer, input=f"{quiet}\n" * 5).stdout.splitlines()
        self.assertGreaterEqual(json.loads(replies[-1])["setting"], 4)

        evaluate = (
            "evaluate",
            "--job=sharded",
            "--seeds=2",
            "--duration=1h",
            "--policy=policy.json",
        )
        [experiment] = self.control(*evaluate, "--lever=concurrency")["experiments"]
        self.assertIn("PPO", [row["name"].upper() for row in experiment["controllers"]])
        done = self.call(WATTSHED, "control", *evaluate, "--lever=group-size", status=2)
        self.assertIn("has the setting 1, which this job lacks", done.stderr)

    def test_a_stored_policy_still_opens_and_a_later_one_is_refused(self):
        steer = (WATTSHED, "control", "steer", "--budget=600", "--policy")
        done = self.call(*steer, STORED_POLICY, stdin=subprocess.DEVNULL)
        self.assertEqual(done.stdout, '{"setting": 1}\n')
        later = STORED_POLICY.read_text().replace('"version": 1', '"version": 2')
        (self.folder / "later.json").write_text(later)
        self.assertIn("later Wattshed", self.call(*steer, "later.json", status=2).stderr)

    def test_training_refuses_what_it_cannot_learn_from_and_overwrites_nothing(self):
        turn = '{"setting": %s, "seconds": 1, "tokens": 5, "power_w": [500]}\n'
        kept = '{\n  "format": "wattshed-policy"'
        (self.folder / "policy.json").write_text(kept)
        for text, output, reason in (
            (turn % 1, "policy.json", "two settings or more"),
            (turn % 1 + turn % "null", "policy.json", "turns.jsonl:2: setting is missing"),
            ("", "policy.json", "no turns of concurrency"),
            (turn % 1 + turn % 2, "turns.jsonl", "is an input"),
        ):
            (self.folder / "turns.jsonl").write_text(text)
            train = (WATTSHED, "control", "train", ".", "--budget=600", "-o", output)
            self.assertIn(reason, self.call(*train, status=2).stderr)
        self.assertEqual((self.folder / "policy.json").read_text(), kept)

        (self.folder / "turns.jsonl").write_text(turn % 1 + turn % 2 + turn[:20])
        result = self.control("train", ".", "--budget=600", "--steps=1", "-o", "policy.json")
        self.assertIn("left out", result["warnings"][0])

    def test_evaluation_reproduces_the_three_results(self):
        experiments = self.control("evaluate", "--seeds=4")["experiments"]
        one_gpu, by_group, by_concurrency = (
            {row["name"]: row for row in experiment["controllers"]} for experiment in experiments
        )

        def over(row):
            return row["over_budget"]["value"]

        for name in "default", "ppo", "default_with_clocks":
            self.assertLess(over(one_gpu[name]), 0.1 * over(one_gpu["uncontrolled"]), name)
            self.assertLess(over(by_concurrency[name]), 0.01, name)
            self.assertGreater(by_concurrency[name]["gain_on_safe_static"]["value"], 0.15, name)
        self.assertGreater(one_gpu["default_with_clocks"]["gain_on_uncontrolled"]["value"], 0)

        self.assertGreater(over(by_group["default"]), 0.9 * over(by_group["uncontrolled"]))
        self.assertEqual(by_group["default"]["dead_lever_seeds"], 4)
        self.assertLess(over(by_group["default_with_clocks"]), 0.01)

        self.assertEqual(by_concurrency["safe_static"]["setting"], 4)
        self.assertGreater(
            by_concurrency["default_with_clocks"]["gain_on_safe_static"]["value"], 0.36
        )
        windows = by_concurrency["uncontrolled"]["windows"]
        self.assertEqual([window["window_s"] for window in windows], [0.5, 30, 300])
        self.assertEqual(over(windows[0]), over(by_concurrency["uncontrolled"]))
        self.assertEqual(over(windows[2]), 0)
