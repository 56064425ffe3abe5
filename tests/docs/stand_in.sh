#!/usr/bin/env bash
# Stands in for the programs around Wattshed in the manual's examples, by the name that it is given.
# shellcheck disable=SC2086 # JOB and SITE are several words each
name=${0##*/}

case $name in
wattshed)
    # A site meets on the test's own broker, and a day lasts a second.
    [[ $1 == fleet && $* == *--duration* ]] && set -- "$@" --duration 1s
    [[ $1 == fleet && ($2 == serve || $2 == status || $2 == report) ]] && set -- "$@" $SITE
    exec "$REAL/wattshed" "$@" ;;
python | torchrun | accelerate) exec $JOB ;;
example-pipeline) exec "$REAL/$name" 6 ;;
example-kernels) exec "$REAL/$name" 40 ;;
srun | mpiexec | docker | ray)
    [[ $name == ray && $1 == start ]] && exec $JOB
    while [[ $1 != wattshed && $1 != python ]]; do shift || exit 1; done
    exec "$@" ;;
sudo) exec "$@" ;;
nvidia-smi) cat smi.csv ;;
esac
