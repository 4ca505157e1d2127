#!/bin/sh
# Lints and tests everything under adapters/. It needs Node 20, Python 3.11, redis-server, and the
# harness in RATETWIN_BIN or on PATH. `ci.sh install` stops once the packages are installed.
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
npm run --silent lint
.venv/bin/ruff format --config pyproject.toml --check . ../cli/tests/adapters ../cli/tests/release
.venv/bin/ruff check --config pyproject.toml . ../cli/tests/adapters ../cli/tests/release
.venv/bin/mypy

node --test --test-reporter=spec node/test/*.test.js
.venv/bin/pytest --quiet
