name: Nightly campaign

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  campaign:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
      - run: sudo apt-get update -qq && sudo apt-get install -qq -y redis-server
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      # Every shard takes the run's number as its seed, so together they run one campaign.
      - run: >
          cargo run --release --locked -p ratetwin-cli -- check
          memory-store memory-limiter store-limiter dynamodb-limiter dynamodb-decisions
          dynamodb-store sqlite-store redis-store failsafe breaker redis-breaker
          ceiling-store ceiling-limiter
          --seed ${{ github.run_number }} --shard ${{ matrix.shard }}/4 --time 10m --jobs --keep-going
          --save failures --junit report.xml --html report.html
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: |
            failures
            report.*

  real-stores:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 20
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: sudo apt-get update -qq && sudo apt-get install -qq -y redis-server nginx
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - run: cargo build --release --locked -p ratetwin-cli
      - run: adapters/ci.sh nightly
        env:
          RATETWIN_BIN: target/release/ratetwin

  zoo:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@v7
      - run: sudo apt-get update -qq && sudo apt-get install -qq -y redis-server
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - run: cargo run --release --locked -p ratetwin-subjects --example zoo

  sweeps:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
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
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - run: LONG_SWEEPS=1 .ci/run

  fuzz:
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    steps:
      - uses: actions/checkout@v7
      - run: sudo apt-get update -qq && sudo apt-get install -qq -y redis-server
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - run: cargo build --locked -p ratetwin-cli
      - run: FUZZ_SECONDS=600 fuzz/ci.sh
        env:
          RATETWIN_BIN: target/debug/ratetwin
