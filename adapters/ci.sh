#!/bin/sh
# Lints and tests everything under adapters/. It needs Node 20, Python 3.11, redis-server, Postgres, memcached, nginx,
# and the harness in RATETWIN_BIN or on PATH. `ci.sh install` stops once the packages are installed.
# `ci.sh nightly` does what is too slow for every commit: the Rust adapter, which needs cargo, and the surveys.
set -eu

if [ "${1:-}" != install ]; then
    binary=$(command -v "${RATETWIN_BIN:-ratetwin}") || {
        echo "no ratetwin binary: put it on PATH, or name it in RATETWIN_BIN" >&2
        exit 2
    }
    RATETWIN_BIN=$(realpath "$binary")
    export RATETWIN_BIN
fi
cd "$(dirname "$0")"

npm ci --ignore-scripts --no-audit --no-fund
python3 -m venv .venv
.venv/bin/pip install --quiet --disable-pip-version-check -r requirements.txt
[ "${1:-}" != install ] || exit 0

set -x
if [ "${1:-}" = nightly ]; then
    cargo fmt --manifest-path real/rust/Cargo.toml --check
    cargo clippy --manifest-path real/rust/Cargo.toml --target-dir real/rust/target --locked -- -D warnings
    .venv/bin/pytest --quiet -m nightly
    .venv/bin/python real/middleware.py
    exec .venv/bin/python real/survey.py
fi

npm run --silent lint
set -- . ../cli/tests/adapters ../cli/tests/release ../cli/packaging/build ../cli/packaging/test
.venv/bin/ruff format --config pyproject.toml --check "$@"
.venv/bin/ruff check --config pyproject.toml "$@"
.venv/bin/mypy

node --test --test-reporter=spec node/test/*.test.js
.venv/bin/pytest --quiet
