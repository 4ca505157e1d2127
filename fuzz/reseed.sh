#!/bin/sh
# Replaces the seeds of the targets that run scenarios with a few of the inputs in their corpus
# folders: those that add the most edges. Fuzz for a while first. The parsers' seeds are left alone.
set -eu
cd "$(dirname "$0")"

MOST_SEEDS=24
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for target in memory_store memory_limiter dynamodb_limiter dynamodb_decisions token_bucket sliding_log sliding_counter; do
    mkdir "$work/$target"
    cargo fuzz run -s none "$target" "$work/$target" "corpus/$target" -- \
        -merge=1 -use_counters=0 -merge_control_file="$work/$target.log" 2>&1 | tail -n 1
    # The control file lists the inputs from its third line on, then on FT lines the edges that each adds.
    awk 'NR > 2 && !/^(STARTED|FT|COV) / { name[NR - 3] = $0 } /^FT / { print NF, name[$2] }' "$work/$target.log" |
        sort -rn | head -n "$MOST_SEEDS" | cut -d ' ' -f 2- |
        while read -r input; do cp "$input" "$work/$target/seed-$(sha1sum <"$input" | cut -c 1-8).bin"; done
    rm -f "corpus/$target"/seed-*
    cp "$work/$target"/seed-* "corpus/$target"
done
