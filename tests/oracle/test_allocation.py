"""`fleet allocate` against HiGHS, on fleets too large for brute force."""

import json
import random

from cli.harness import WATTSHED, Case

from . import fleets


class Allocation(Case):
    def test_the_split_is_the_best(self):
        for shape in fleets.bent, fleets.s_shaped, fleets.lawless:
            for count, rack_jobs in (12, 0), (30, 5):
                with self.subTest(shape=shape.__name__, count=count):
                    fleet = fleets.draw(random.Random(count), count, shape, rack_jobs=rack_jobs)
                    arguments = fleet.write(self.folder)
                    done = self.call(WATTSHED, "fleet", "allocate", *arguments, "--json")
                    ours, best = json.loads(done.stdout), fleets.solve(fleet)
                    self.assertAlmostEqual(ours["weighted_throughput"], best.kept, delta=1e-6)
                    self.assertGreater(ours["upper_bound"], best.kept - 1e-6)
