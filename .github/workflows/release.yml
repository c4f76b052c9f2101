# A tag such as v1.2.3 makes a draft release, with an archive for each platform and the crate.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # Every platform's program embeds these, so that it can use a Linux sandbox with either processor.
  guests:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install the tools for arm64
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends gcc-aarch64-linux-gnu libc6-dev-arm64-cross
          rustup target add aarch64-unknown-linux-gnu
      - name: Build
        run: scripts/linux-guests target/linux-guests
      - uses: actions/upload-artifact@v5
        with:
          name: linux-guests
          path: target/linux-guests/
          if-no-files-found: error

  build:
    needs: guests
    strategy:
      matrix:
        # Linux builds are made on Debian 12, so that they need no newer C library than that has.
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { target: x86_64-apple-darwin, runner: macos-15-intel, container: "" }
          - { target: aarch64-apple-darwin, runner: macos-15, container: "" }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        if: runner.os == 'macOS'
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: actions/download-artifact@v6
        with:
          name: linux-guests
          path: target/linux-guests
      - name: Build
        run: PCC_LINUX_GUESTS=$PWD/target/linux-guests cargo build --profile dist --locked --target "$TARGET"
      - name: Check that the program runs, and is of the tag's version
        run: test "$("target/$TARGET/dist/git-pcc" --version)" = "git-pcc ${GITHUB_REF_NAME#v}"
      - name: Pack
        run: scripts/archive "target/$TARGET/dist" "$TARGET" dist
      - uses: actions/upload-artifact@v5
        with:
          name: archive-${{ matrix.target }}
          path: dist/
          if-no-files-found: error

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Make the crates, with this repository's address for cargo-binstall
        run: |
          grep -q '^repository = ' Cargo.toml ||
            sed -i "/^\[package\]$/a repository = \"$GITHUB_SERVER_URL/$GITHUB_REPOSITORY\"" Cargo.toml
          cargo package --locked --no-verify --allow-dirty --workspace
      - uses: actions/download-artifact@v6
        with:
          pattern: archive-*
          path: dist
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/* target/package/*.crate
