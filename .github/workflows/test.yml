name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.tox }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        tox: [py311-pyqt6, py314-pyside6]
        include:
          - { os: ubuntu-latest, tox: check }
          - { os: ubuntu-latest, tox: py311-pyqt6-lowest }
          - { os: ubuntu-latest, tox: py311-pyside6 }
          - { os: ubuntu-latest, tox: py314-pyqt6 }
          - { os: ubuntu-latest, tox: py311-bare }
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - uses: pyvista/setup-headless-display-action@v4
        with:
          qt: true
      # That action's own screen is narrower than the window that the tests open.
      - if: runner.os == 'Linux'
        run: xvfb-run -a -s '-screen 0 1600x1000x24' uvx --with tox-uv tox -e ${{ matrix.tox }}
      - if: runner.os != 'Linux'
        run: uvx --with tox-uv tox -e ${{ matrix.tox }}
