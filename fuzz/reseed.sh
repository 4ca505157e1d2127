#!/bin/sh
# Replaces the seeds of the targets that run scenarios with a few of the inputs in their corpus
# folders: those that add the most edges. Fuzz for a while first. The parsers' seeds are written by hand.
set -eu
cd "$(dirname "$0")"

MOST_SEEDS=24
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for target in memory_store memory_limiter dynamodb_limiter dynamodb_decisions; do
    mkdir "$work/$target"
    cargo fuzz run -s none "$target" "$work/$target" "corpus/$target" -- \
        -merge=1 -use_counters=0 -merge_control_file="$work/$target.log" 2>&1 | tail -n 1
    python3 pick_seeds.py "$work/$target.log" "corpus/$target" "$MOST_SEEDS"
done
