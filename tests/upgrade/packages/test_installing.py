"""Each package gives a PostgreSQL that had no freshet all that the README's first example needs."""

import subprocess

import pytest

from harness.cluster import Cluster
from harness.connection import refused
from harness.manual import examples

VERSION = "SELECT extversion FROM pg_extension WHERE extname = 'freshet'"


@pytest.mark.parametrize("kind", ["deb", "tarball"])
def test_the_first_example_runs_without_a_restart(installation, kind):
    with Cluster(pg_config=installation.pg_config) as server:
        with refused(naming=["freshet", "not available"]):
            server.connect().execute("CREATE EXTENSION freshet")
        getattr(installation, f"install_{kind}")("current")
        printed = server.run("psql", "-XAt", "--set=ON_ERROR_STOP=1", server.dsn(), stdin=examples("README.md")[0])
        assert printed.splitlines()[-1] == "north|2|30"
        assert server.run("freshet-dashboard", "--version").split()[1] == server.connect().value(VERSION)


def test_the_tarball_refuses_another_major_version(installation, tmp_path, capfd):
    other = tmp_path / "pg_config"
    other.write_text("#!/bin/sh\necho PostgreSQL 14.2\n")
    other.chmod(0o755)
    with pytest.raises(subprocess.CalledProcessError):
        installation.install_tarball("current", other)
    assert "is for PostgreSQL 14.2" in capfd.readouterr().err
