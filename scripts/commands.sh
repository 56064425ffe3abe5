#!/bin/sh
# Usage: commands.sh BUILD_FOLDER > docs/reference/commands.md
set -eu
PATH=$(realpath "$1"):$PATH

describe() {
    printf '\n## %s\n\n```help\n' "$*"
    "$@" --help
    echo '```'
}

cat <<'END'
# Commands

This is every command's `--help`, and so also its manual page; `scripts/commands.sh` writes it. The tables
that the examples name are made up, and are in [`examples/`](../../examples).

- `--json` prints [one object](json.md), and `--html FILE` writes one self-contained page.
- Progress and warnings go to standard error.
- The exit status is 0 when done, 1 on failure, and 2 for bad usage or input.
END
describe wattshed
wattshed --help | sed -n 's/^  \([a-z][a-z]*\( [a-z][a-z]*\)\{0,1\}\)  .*/\1/p' | while read -r name; do
    # shellcheck disable=SC2086 # a name may be two words
    describe wattshed $name
done
describe wattshedd
