#!/bin/sh
# Builds and lints the fuzz targets, runs each for a few seconds, and follows the canaries from crash
# to replay. It needs a C++ compiler, and the ratetwin command in RATETWIN_BIN or on PATH.
# With FUZZ_SECONDS, it optimises the targets and runs each for that long.
set -eu

fail() {
    echo "fuzz/ci.sh: $*" >&2
    exit 1
}

ratetwin=$(command -v "${RATETWIN_BIN:-ratetwin}") || fail "no ratetwin binary: put it on PATH, or name it in RATETWIN_BIN"
ratetwin=$(realpath "$ratetwin")
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cargo fuzz --version 2>/dev/null || cargo install --debug --locked cargo-fuzz --version '^0.13'
cargo fmt --check
cargo metadata --locked --format-version 1 >/dev/null || fail "run 'cargo update --workspace' in fuzz/"
sed -n '/^#!\[no_main\]/,/^```/p' ../docs/fuzzing.md | sed '$d' | diff -w - fuzz_targets/own_store.rs ||
    fail "the target in docs/fuzzing.md is not fuzz_targets/own_store.rs"

# A few seconds of fuzzing do not repay an optimised build. Cargo reads this profile from the working folder.
fuzz_dir=$PWD
cargo_fuzz() (
    command=$1
    shift
    cd "$work"
    cargo fuzz "$command" --fuzz-dir "$fuzz_dir" -s none "$@"
)
if [ -z "${FUZZ_SECONDS:-}" ]; then
    mkdir "$work/.cargo"
    printf '%s\n' '[profile.release]' 'opt-level = 1' 'package.aws-sdk-dynamodb.opt-level = 0' >"$work/.cargo/config.toml"
fi

# With clippy as this package's compiler, the build is the lint too, and no dependency is done twice.
RUSTC_WORKSPACE_WRAPPER=$(command -v clippy-driver)
export RUSTC_WORKSPACE_WRAPPER
cargo_fuzz build

# Runs a target from its committed seeds alone, and writes nothing outside $work.
fuzz() {
    mkdir -p "$work/$1/corpus"
    git ls-files "corpus/$1" | xargs -I {} cp {} "$work/$1/corpus"
    RATETWIN_SAVE=$work/$1/saved cargo_fuzz run "$1" "$work/$1/corpus" -- \
        -seed=1 -max_total_time="$2" -artifact_prefix="$work/$1/" >"$work/$1/log" 2>&1
}

shows() {
    grep -qF -- "$2" "$1" || { cat "$1" && fail "this output does not show \"$2\""; }
}

for target in $(cargo fuzz list | grep -v '^canary'); do
    fuzz "$target" "${FUZZ_SECONDS:-3}" || { tail -n 200 "$work/$target/log" && fail "$target failed"; }
    echo "$target: $(grep '^Done' "$work/$target/log")"
done

# Expects the fuzzer to find a fault from a seed of zeros, and to print and save it shrunk to so many calls.
finds() {
    ! fuzz "$1" 60 || fail "the fuzzer did not find the fault in $1"
    shows "$work/$1/log" "broke the rule \"$2\""
    shows "$work/$1/log" "Call $3 "
    shows "$work/$1/log" "$(ls "$work/$1"/saved/*.json)"
    echo "$1: found, shrunk to $3 calls and saved"
}

replays() {
    expected=$1 status=0
    shift
    "$ratetwin" replay "$@" --save "$work/replayed" >"$work/log" 2>&1 || status=$?
    [ "$status" = "$expected" ] || { cat "$work/log" && fail "replay $* exited with $status, not $expected"; }
}

finds canary agreement 2
for file in "$work"/canary/saved/*.json "$work"/canary/crash-*; do
    replays 1 "$file" --subject zoo:late-boundary
    shows "$work/log" "Call 2 "
    replays 0 "$file" --subject memory-store
done
grep -qF '"subject": "zoo:late-boundary"' "$work"/canary/saved/*.json || fail "the scenario does not name its subject"
echo "canary: the scenario file and the raw artifact both replay"

finds canary_panic "no unprovoked error" 3
shows "$work/canary_panic/log" "three hits"
