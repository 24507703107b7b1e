name: Test

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: PostgreSQL ${{ matrix.postgres }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        postgres: [15, 16, 17, 18]
    env:
      POSTGRES: ${{ matrix.postgres }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The test of updates builds each release from its commit.
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Add the PostgreSQL project's packages to apt
        run: |
          sudo apt-get update
          sudo apt-get install -y postgresql-common
          sudo /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/bin/cargo-pgrx
            ~/.cargo/registry
          key: cargo-${{ hashFiles('Cargo.lock') }}
      - name: Lint
        run: scripts/lint "$POSTGRES"
      - name: Install freshet into the server that pg_upgrade starts from
        if: matrix.postgres == 18
        run: |
          scripts/install 15 --debug
          echo FRESHET_UPGRADE_FROM=/usr/lib/postgresql/15/bin/pg_config >> "$GITHUB_ENV"
      - name: Test
        run: scripts/test "$POSTGRES"
      - name: Package
        if: github.ref_type == 'tag'
        run: scripts/package "$POSTGRES"
      - uses: actions/upload-artifact@v4
        if: github.ref_type == 'tag'
        with:
          name: freshet-pg${{ matrix.postgres }}
          path: dist/
