name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    name: Lint, docs, tests, demo and wine
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-python@v6
        with: { python-version: "3.12" }
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run

  platforms:
    name: Python ${{ matrix.python }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    defaults:
      run: { shell: bash }
    env:
      PYTHON: ${{ startsWith(matrix.os, 'windows') && '.venv/Scripts/python' || '.venv/bin/python' }}
      VERSION: ${{ matrix.python }}
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-python@v6
        with: { python-version: "${{ matrix.python }}" }
      # The job above has the browser tests. Without CI, they are skipped where there is no browser.
      - name: Tests
        run: env -u CI python tests/run.py
      - name: Every command, from the wheel and from git
        if: ${{ !cancelled() }}
        run: '"$PYTHON" .ci/release.py "$VERSION"'

  lowest:
    name: Lowest dependencies
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-python@v6
        with: { python-version: "3.11" }
      - run: python -m pip install uv
      - run: python .ci/release.py --lowest
