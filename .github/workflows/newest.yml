name: Newest releases

# core/lanes.py and core/jit.py rest on numba's internals, so pyproject.toml bounds its version. This job ignores the
# bound, to show when it can be raised.
on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: echo numba > overrides.txt
      - run: python scripts/run.py test -n 2
        env:
          UV_OVERRIDE: overrides.txt
