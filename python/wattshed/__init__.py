"""Wattshed cuts the energy of GPU training at the same speed.

Most jobs need nothing from this package: `wattshed run` hooks PyTorch and Megatron-LM by itself.
`Job` is for another framework, or a pipeline with a schedule of its own.
"""

from ._job import Job

__all__ = ["Job"]
