# Runs the README's test command on Linux and on macOS.
name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  CARGO_INCREMENTAL: "0"

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      # scripts/test installs everything else. It takes Kubernetes, pnpm and Yarn through micromamba.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Allow the user namespaces that bubblewrap needs, which Ubuntu restricts
        if: runner.os == 'Linux'
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      # GitHub sets CI, so a test that lacks a tool fails.
      - name: Run every test
        if: runner.os == 'Linux'
        run: scripts/test
      # The tests of Docker and Kubernetes need Linux. Without CI, each prints LEFT OUT instead of failing.
      - name: Run the tests that macOS can run
        if: runner.os == 'macOS'
        run: env -u CI scripts/test
