# Builds and tests every distribution. A tag such as v0.1.0 also publishes them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: pipx run build --sdist && pipx run twine check --strict dist/*
      - name: The tag is the version
        if: github.ref_type == 'tag'
        run: test -f "dist/djcore-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v7
        with:
          name: dist-source
          path: dist/*.tar.gz

  wheels:
    needs: sdist
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-latest]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: dist-source
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - run: python -m pip install "cibuildwheel~=4.4"
      - run: python -m cibuildwheel djcore-*.tar.gz --output-dir wheelhouse
      - uses: actions/upload-artifact@v7
        with:
          name: dist-${{ matrix.os }}
          path: wheelhouse/*.whl

  checks:
    uses: ./.github/workflows/portability.yml

  publish:
    if: github.event_name == 'push'
    needs: [wheels, checks]
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
