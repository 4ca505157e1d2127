name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/setup-node@v7
        with:
          node-version: 20
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Use the minimum Rust version
        run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - run: .ci/run

  semver:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - name: Use the minimum Rust version
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: .ci/semver
