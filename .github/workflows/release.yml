# Builds a release for every target, and the image, and keeps them as the run's artifacts. It publishes nothing.
name: release

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 20 }
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - run: scripts/release "$TARGET"
      - name: Install the result with no Rust, and use it
        if: ${{ !endsWith(matrix.target, 'musl') }}
        run: scripts/install-check prebuilt
      - name: The same on Alpine
        if: ${{ endsWith(matrix.target, 'musl') }}
        run: >-
          docker run --rm --volume "$PWD:/source" node:20-alpine
          sh -c 'apk add bash curl perl-utils python3 && /source/scripts/install-check prebuilt'
      - uses: actions/upload-artifact@v4
        with:
          name: target-${{ matrix.target }}
          path: |
            target/dist/*.tar.gz
            target/dist/sluicegate-linux-*.tgz
            target/dist/sluicegate-darwin-*.tgz

  gather:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 20 }
      - uses: actions/download-artifact@v4
        with: { pattern: target-*, merge-multiple: true, path: target/dist }
      - run: scripts/release --gather
      - uses: actions/upload-artifact@v4
        with: { name: release, path: target/dist }

  image:
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build --file deploy/Dockerfile --tag sluicegate .
      - name: It admits five requests and refuses a sixth
        run: |
          docker run --detach --publish 127.0.0.1:8080:8080 sluicegate serve --rate 5/min --control 127.0.0.1:8081
          ask() { curl --silent --output /dev/null --write-out '%{http_code} ' http://127.0.0.1:8080; }
          for _ in $(seq 30); do [ "$(ask)" = "200 " ] && break; sleep 1; done
          [ "$(for _ in 2 3 4 5 6; do ask; done)" = "200 200 200 200 429 " ]
      - run: docker save sluicegate | gzip >image.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.arch }}
          path: image.tar.gz
