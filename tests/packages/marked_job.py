"""A job that marks its own steps, in a Python that has nothing but Wattshed."""

import wattshed
from wattshed import sim

job = wattshed.Job(rank=0, ranks=1)
for _ in range(100):
    job.step()
    sim.charge("forward", 0.1)
    sim.charge("backward", 0.2)
