#!/bin/sh
# Prints the line coverage of limiter/: from the fuzz corpora, and then with the tests as well.
# It needs cargo-llvm-cov, redis-server, and either rustup's llvm-tools or, in LLVM_COV and
# LLVM_PROFDATA, the tools of the LLVM version that `rustc -vV` names.
set -eu
cd "$(dirname "$0")/.."

export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target/coverage}"
settings=$(cargo llvm-cov show-env --sh)
eval "$settings"
tests="--test limiter_behaviour --test sqlite_store --test memory_beside_twin --test dynamodb_on_the_wire --test redis_store"
# shellcheck disable=SC2086
cargo build --workspace --bin ratetwin $tests
cargo llvm-cov clean --profraw-only

report() {
    printf '\n== %s\n' "$1"
    others='(^|/)(bench|cli|harness|mock|reference|subjects|tests)/'
    cargo llvm-cov report --lcov --ignore-filename-regex "$others" | awk -F '[:,]' '
        /^SF:/ { file = $0; sub(/.*\/limiter\/src\//, "", file); missed = "" }
        /^DA:/ { lines++; if ($3 > 0) reached++; else missed = missed " " $2 }
        /^end_of_record/ && missed { print file ", not reached:" missed }
        END { printf "%d of %d lines, %.1f%%\n", reached, lines, 100 * reached / lines }'
}

# A fuzzer's input stands for a scenario on any subject, so the stores without a target get one's corpus.
replay() {
    corpus=$1
    shift
    for subject; do
        "$CARGO_TARGET_DIR/debug/ratetwin" replay "fuzz/corpus/$corpus" --subject "$subject" >&2
    done
}

replay memory_store memory-store store-limiter sqlite-store
replay memory_limiter memory-limiter
replay dynamodb_decisions dynamodb-decisions
replay dynamodb_limiter dynamodb-limiter dynamodb-store redis-store
report "the fuzz corpora"

# shellcheck disable=SC2086
CI=true cargo test --quiet --workspace $tests >&2
report "the fuzz corpora and the tests"
