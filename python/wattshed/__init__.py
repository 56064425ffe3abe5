"""Wattshed cuts the energy of GPU training at the same speed.

Most jobs need nothing from this package: `wattshed run` hooks torch.distributed.pipelining by
itself. `Job` is for a training loop with a pipeline schedule of its own.
"""

from ._job import Job

__all__ = ["Job"]
