#!/bin/sh
# usage: tidy.sh CLANG_TIDY BUILD JOBS FILE...
# ANALYZER_NODES bounds the states that the analyser explores in each function.
set -eu
tidy=$1 build=$2 jobs=$3
shift 3

# The analyser chases pointers through a large heap, which is faster on huge pages.
export GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864

echo "$@" | xargs -n 12 -P "$jobs" "$tidy" -p "$build" --quiet \
    --extra-arg=-Xclang --extra-arg=-analyzer-config \
    --extra-arg=-Xclang --extra-arg="max-nodes=${ANALYZER_NODES:-225000}"
