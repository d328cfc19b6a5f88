name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # In Debian 12, since the layout that clang-format accepts differs between its versions.
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    container:
      image: debian:12
      # conda-forge's PostgreSQL is tested in a mount namespace.
      options: --init --privileged
    steps:
      - run: apt-get update && apt-get install --yes bzip2 ca-certificates curl git
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the update is tested from the released commit
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run

  install:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install --yes debian-archive-keyring debootstrap
      - run: sudo make test-install

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag saga_outbox .
      - name: Deliver a message
        run: |
          docker run --detach --name server --env POSTGRES_PASSWORD=unused saga_outbox
          # The server that sets up the database does not listen on TCP.
          timeout 60 sh -c 'until docker exec server pg_isready --host 127.0.0.1; do sleep 1; done'
          docker exec --interactive --user postgres server psql < test/install/deliver.sql
