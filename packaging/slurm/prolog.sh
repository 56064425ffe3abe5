#!/bin/sh
# Slurm's Prolog: gives a job clean GPUs, and charges their energy to it from now on.
# It fails, so that Slurm drains the node, only if a GPU cannot be put back as it was.
set -u
export PATH="${WATTSHED_BIN:-/usr/local/sbin:/usr/local/bin}:/usr/sbin:/usr/bin:/bin"

[ -n "${SLURM_JOB_GPUS-}" ] || exit 0

# Slurm's numbers are places in its own list of device files, and need not be nvidia-smi's.
[ -n "${SLURMD_NODENAME-}" ] && files=$(timeout 20 slurmd -G -N "$SLURMD_NODENAME" 2>&1 |
    sed -n 's/.*Gres Name=gpu .* File=\([^ ]*\).*/\1/p' | paste -sd,)
[ -n "${files-}" ] && gpus=$(scontrol show hostnames "$files" |
    awk -v job=",$SLURM_JOB_GPUS," 'index(job, "," (NR - 1) ",")' | paste -sd,)

# While the daemon is down, restoring alone decides the node's fate, and reset keeps the bill.
restored=
wattshed status >/dev/null 2>&1 || { wattshedd --restore; restored=$?; }

wattshed reset --gpus "${gpus:-$SLURM_JOB_GPUS}" --for-job "$SLURM_JOB_ID" --user "$SLURM_JOB_UID"
[ "${restored:-$?}" != 1 ]
