#!/bin/sh
# Counts the zoo's in-memory faults that libFuzzer and a blind campaign each find in the same processor time:
# fuzz/compare.sh [--quick]. Each has the build that a user would run: instrumented, and ordinary.
# The fuzzer starts with no corpus, and its floods are capped at about 300 calls. A campaign's are not.
set -eu
cd "$(dirname "$0")/.."

cargo build --release --workspace --locked
cargo fuzz build -s none canary_timed

host=$(rustc --print host-tuple)
RATETWIN_FUZZER=$(realpath "${CARGO_TARGET_DIR:-fuzz/target}/$host/release/canary_timed")
export RATETWIN_FUZZER
exec "${CARGO_TARGET_DIR:-target}/release/ratetwin-bench" "$@" faults
