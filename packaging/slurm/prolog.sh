#!/bin/sh
# Slurm's Prolog: gives a job clean GPUs, and charges their energy to it from now on.
# It fails, so that Slurm drains the node, only if a GPU cannot be put back as it was.
set -u
PATH=${WATTSHED_BIN:-/usr/local/sbin:/usr/local/bin}:/usr/sbin:/usr/bin:/bin

[ -n "${SLURM_JOB_GPUS-}" ] || exit 0
wattshed status >/dev/null || exec wattshedd --restore

wattshed reset --gpus "$SLURM_JOB_GPUS" --for-job "$SLURM_JOB_ID" --user "$SLURM_JOB_UID"
[ $? != 1 ]
