name: Release packages

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # It publishes nothing: the packages are the run's artifact.
  linux-x64-gnu:
    runs-on: ubuntu-24.04
    # A binary built on Debian 12 runs on an older glibc than one built on the runner.
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 20
      - run: apt-get update -qq && apt-get install -qq -y --no-install-recommends python3-venv redis-server
      - run: cli/packaging/build target/packages
      - run: cli/packaging/test target/packages
      - uses: actions/upload-artifact@v7
        with:
          name: ratetwin-linux-x64-gnu
          path: target/packages
          if-no-files-found: error
