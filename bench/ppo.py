"""Wattshed's PPO against stable-baselines3's, with one environment, network and set of constants.

The environment is the C one, fitted to a sweep of the simulated sharded job. Each learner has one
thread. The reward to reach is the peer's mean over its last rollouts, and a learner has reached it
when its own mean over as many first gets there.
"""

import ctypes
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean
from typing import Any

import gymnasium
import numpy
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

BUDGET_W, INPUTS, ROLLOUT = 613.5, 6, 2048
SEEDS, ROLLOUTS, SMOOTHED = (1, 2, 3), 50, 10

Points = list[tuple[float, float]]  # the time and mean reward of each rollout


class Replay(gymnasium.Env):
    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.inputs, self.reward = (ctypes.c_double * INPUTS)(), ctypes.c_double()
        self.observation_space = gymnasium.spaces.Box(-4, 4, (INPUTS,))
        self.action_space = gymnasium.spaces.Discrete(library.bench_actions())

    def reset(self, **_: object) -> tuple[Any, ...]:
        self.library.bench_reset(self.inputs)
        return numpy.array(self.inputs, numpy.float32), {}

    def step(self, action: int) -> tuple[Any, ...]:
        goes_on = self.library.bench_step(int(action), ctypes.byref(self.reward), self.inputs)
        return numpy.array(self.inputs, numpy.float32), self.reward.value, not goes_on, False, {}


class Curve(BaseCallback):
    """Notes each rollout's mean reward, and when it was collected."""

    def __init__(self) -> None:
        super().__init__()
        self.points, self.began = [], time.perf_counter()

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        reward = float(self.model.rollout_buffer.rewards.mean())
        self.points.append((time.perf_counter() - self.began, reward))


def train_peer(library: ctypes.CDLL, seed: int) -> Points:
    library.bench_seed(ctypes.c_uint64(seed))
    model = PPO(
        "MlpPolicy",
        Replay(library),
        gamma=0.8,
        gae_lambda=0.8,
        ent_coef=0.01,
        policy_kwargs={"net_arch": [32, 32]},
        seed=seed,
        device="cpu",
    )
    curve = Curve()
    model.learn(ROLLOUTS * ROLLOUT, curve)
    return curve.points


def train_ours(library: ctypes.CDLL, seed: int, rollouts: int) -> Points:
    library.bench_seed(ctypes.c_uint64(seed))
    began = time.perf_counter()
    library.bench_start(ctypes.c_uint64(seed))
    rewards = (library.bench_iterate() for _ in range(rollouts))
    return [(time.perf_counter() - began, reward) for reward in rewards]


def average(curves: list[Points]) -> list[tuple[float, float, int]]:
    """One curve for all the seeds, with each reward the mean of the latest rollouts."""
    points = [[mean(column) for column in zip(*same)] for same in zip(*curves)]
    return [
        (points[end - 1][0], mean(reward for _, reward in points[end - SMOOTHED : end]), end)
        for end in range(SMOOTHED, len(points) + 1)
    ]


def main(build: Path) -> bool:
    torch.set_num_threads(1)
    library = ctypes.CDLL(str(build / "libbench-ppo.so"))
    library.bench_open.restype = library.bench_step.restype = ctypes.c_bool
    library.bench_iterate.restype = ctypes.c_double
    with tempfile.TemporaryDirectory() as folder:
        sweep = ["control", "sweep", "--job=sharded", "--levers=concurrency", "--rounds=24"]
        subprocess.run([build / "wattshed", *sweep, "-o", folder], check=True, capture_output=True)
        if not library.bench_open(folder.encode(), ctypes.c_double(BUDGET_W)):
            sys.exit("the sweep cannot be read")

    peer = average([train_peer(library, seed) for seed in SEEDS])
    ours = average([train_ours(library, seed, 2 * ROLLOUTS) for seed in SEEDS])
    goal = peer[-1][1]
    print(f"PPO on a model of the simulated job; measured times, means of {len(SEEDS)} seeds")
    times = []
    for name, curve in ("stable-baselines3", peer), ("Wattshed", ours):
        reached = next((point for point in curve if point[1] >= goal), None)
        if reached is None:
            sys.exit(f"{name} never reached {goal:.3f}: MISSED")
        times.append(reached[0])
        print(
            f"  {name:<18} reward {curve[0][1]:.3f} at first and {curve[len(peer) - 1][1]:.3f} "
            f"after {ROLLOUTS * ROLLOUT} steps; "
            f"reaches {goal:.3f} in {reached[2] * ROLLOUT} steps and {reached[0]:.1f} s"
        )
    met = times[1] < times[0]
    print(f"Wattshed is {times[0] / times[1]:.1f} times as fast: {'met' if met else 'MISSED'}")
    return not met


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
