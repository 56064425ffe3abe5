"""Made-up profiles of any number of stages."""

import random

IDLE_W = 80
TOP_S = {"forward": 0.05, "backward": 0.1, "backward_input": 0.06, "backward_weight": 0.045}


def write_profile(path, stages, *, seed=0, passes=TOP_S, transfer_s=0.0):
    """Writes rough curves, as measured ones are. Returns points by stage, pass and clock."""
    chance, points = random.Random(seed), {}
    for stage in range(stages):
        weight = chance.uniform(0.9, 1.2)
        for instruction, top_s in passes.items():
            for mhz in range(1410, 800, -45):
                seconds = weight * top_s * (0.2 + 0.8 * 1410 / mhz) * chance.gauss(1, 0.003)
                watts = (120 + 280 * (mhz / 1410) ** 3) * chance.gauss(1, 0.01)
                points[stage, instruction, mhz] = seconds, seconds * watts
    rows = [(*key, *point, IDLE_W, transfer_s) for key, point in points.items()]
    path.write_text(
        "stage,instruction,frequency,time,energy,idle_power,transfer\n"
        + "".join(",".join(map(str, row)) + "\n" for row in rows)
    )
    return points
