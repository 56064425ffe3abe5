"""Wattshed cuts the energy of GPU training at the same speed.

Most jobs need nothing from this package: `wattshed run` hooks PyTorch and Megatron-LM by itself.
`Job` is for another framework, or a pipeline with a schedule of its own. `phase`, `tokens` and
`label` tell `wattshed measure` what the energy went on.
"""

from ._job import Job
from ._notes import label, phase, tokens

__all__ = ["Job", "label", "phase", "tokens"]
