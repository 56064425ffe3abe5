# Programs that run on simulated GPUs.
