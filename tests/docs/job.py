"""A second of training on one simulated GPU, in place of whatever job an example names."""

import os

import wattshed
from wattshed import sim

if "WATTSHED_OPTIONS" in os.environ:
    import wattshed.auto

job = wattshed.Job(0, 1)
for _ in range(8):
    job.step()
    batch = wattshed.batch_begin(16)
    with wattshed.phase("rollout"):
        sim.charge("forward", 0.1, load=batch.concurrency / 16)
    sim.charge("optimizer", 0.05, load=0.5)
    wattshed.tokens(1000)
job.close()
