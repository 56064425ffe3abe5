#!/bin/sh
# Slurm's Epilog: restores a job's GPUs, and adds a line of JSON with its energy to a log.
# It fails, so that Slurm drains the node, only if a GPU cannot be put back as it was.
set -u
PATH=${WATTSHED_BIN:-/usr/local/sbin:/usr/local/bin}:/usr/sbin:/usr/bin:/bin
log=${WATTSHED_JOB_LOG:-/var/log/wattshed-jobs.jsonl}

[ -n "${SLURM_JOB_GPUS-}" ] || exit 0
wattshed status >/dev/null || exec wattshedd --restore

report=$(wattshed reset --gpus "$SLURM_JOB_GPUS" --after-job "$SLURM_JOB_ID" --json)
status=$?
if [ -n "$report" ]; then
    fields=$(printf %s "${report#\{}" | tr -s '\n ' ' ')
    printf '{"end_s": %d, "user": %d,%s\n' "$(date +%s)" "$SLURM_JOB_UID" "$fields" >>"$log"
fi
[ $status != 1 ]
