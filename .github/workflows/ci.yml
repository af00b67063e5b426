name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.11
            3.13
      - run: .ci/run

  tox:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        # Python 3.13 runs in the job above.
        include:
          - {environment: oldest, python: "3.11"}
          - {environment: py311, python: "3.11"}
          - {environment: py312, python: "3.12"}
          - {environment: py314, python: "3.14"}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: pip install tox
      - run: tox -e ${{ matrix.environment }}

  # These ignore the upper bound, to show what the next release will need.
  upstream:
    name: scikit-learn ${{ matrix.release }}
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - release: newest
            options: ""
          - release: nightly
            options: --pre --extra-index-url https://pypi.anaconda.org/scientific-python-nightly-wheels/simple
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: .ci/try_sklearn ${{ matrix.options }} scikit-learn
