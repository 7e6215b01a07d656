name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: debian:12
      # The tests make network namespaces and mounts, and leave daemons for an init to reap.
      options: --privileged --init
    steps:
      - run: |
          apt-get update --quiet
          apt-get install --quiet --yes ca-certificates git make python3-venv sudo
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: make lint
      # With CI set, a test that lacks a tool fails, where it would be skipped.
      - run: sudo --preserve-env=CI make test
