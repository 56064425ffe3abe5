#!/bin/sh
# usage: tidy.sh CLANG_TIDY BUILD JOBS FILE...
set -eu
tidy=$1 build=$2 jobs=$3
shift 3

echo "$@" | xargs -n 4 -P "$jobs" "$tidy" -p "$build" --quiet
