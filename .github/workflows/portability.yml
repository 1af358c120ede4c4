name: Portability

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.command }}
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        include:
          - command: .ci/wheel --oldest
          - command: .ci/sanitize
            packages: clang libclang-rt-dev llvm
          - command: .ci/primitives native emulated older arm
            packages: gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - if: matrix.packages
        run: sudo apt-get update && sudo apt-get install -y ${{ matrix.packages }}
      - run: ${{ matrix.command }}
