#!/bin/sh
# Prints the lines of limiter/ that the fuzz targets' committed seeds do not reach, and the share that they do.
# It needs redis-server, and llvm-cov and llvm-profdata of the LLVM version that `rustc -vV` names: from
# `rustup component add llvm-tools`, on PATH, or in LLVM_COV and LLVM_PROFDATA.
set -eu
cd "$(dirname "$0")/.."

# The files that are no store or limiter: the tower layer, and the client that reads AWS's credential chain.
NOT_DRIVEN='^(tower/|dynamodb/default_client\.rs)'

PATH=$(dirname "$(rustc --print target-libdir)")/bin:$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target/coverage}"

# The limiter's generic code is compiled in the crates that use it, so the whole workspace is instrumented.
export RUSTC_WORKSPACE_WRAPPER="$CARGO_TARGET_DIR/instrument"
mkdir -p "$CARGO_TARGET_DIR"
printf '#!/bin/sh\nexec "$@" -Cinstrument-coverage -Copt-level=0\n' >"$RUSTC_WORKSPACE_WRAPPER"
chmod +x "$RUSTC_WORKSPACE_WRAPPER"
LLVM_PROFILE_FILE=$work/build-%m cargo build --workspace --bin ratetwin --test fuzz_seeds \
    --message-format json-render-diagnostics >"$work/built"
ratetwin=$CARGO_TARGET_DIR/debug/ratetwin
seeds_test=$(sed -n 's/.*"executable":"\([^"]*fuzz_seeds[^"]*\)".*/\1/p' "$work/built")
export LLVM_PROFILE_FILE="$work/%m.profraw"

# A fuzzer's input stands for a scenario on any subject, so a subject without a target gets a like one's seeds.
replay() {
    target=$1
    shift
    for subject; do
        "$ratetwin" replay "fuzz/corpus/$target"/seed-* --subject "$subject" >&2
    done
}

replay memory_store memory-store store-limiter ceiling-store sqlite-store
replay memory_limiter memory-limiter ceiling-limiter
replay dynamodb_decisions dynamodb-decisions failsafe breaker
replay dynamodb_limiter dynamodb-limiter dynamodb-store redis-store redis-breaker
"$seeds_test" --quiet >&2

"${LLVM_PROFDATA:-llvm-profdata}" merge --sparse "$work"/*.profraw --output "$work/profile"
"${LLVM_COV:-llvm-cov}" export --format lcov --instr-profile "$work/profile" \
    "$ratetwin" --object "$seeds_test" --sources "$PWD/limiter/src" >"$work/lines"
NOT_DRIVEN=$NOT_DRIVEN awk -F '[:,]' '
    function share(name, hit, all) { printf "%s: %d of %d lines, %.1f%%\n", name, hit, all, 100 * hit / all }
    /^SF:/ { file = $0; sub(/.*\/limiter\/src\//, "", file); driven = file !~ ENVIRON["NOT_DRIVEN"]; missed = "" }
    /^DA:/ { lines[driven]++; if ($3 > 0) reached[driven]++; else missed = missed " " $2 }
    /^end_of_record/ && driven && missed { print file ", not reached:" missed }
    END {
        share("the stores and limiters", reached[1], lines[1])
        share("the whole crate", reached[0] + reached[1], lines[0] + lines[1])
    }' "$work/lines"
