"""pg_upgrade keeps every reader's place and pending changes.

It goes to the server under test from the one that $FRESHET_UPGRADE_FROM names, by default the same.
"""

import os

from harness import estate
from harness.cluster import Cluster


class Upgraded(Cluster):
    def __init__(self, old):
        super().__init__()
        self.old = old

    def initialize(self):
        super().initialize()
        self.hide_unknown_options()
        self.old.run("pg_ctl", "-D", self.old.data, "stop")
        # The default differs between versions, and pg_upgrade wants the same on both sides.
        for cluster in (self.old, self):
            cluster.run("pg_checksums", "--disable", "--no-sync", cluster.data, check=False)
        self.run("pg_upgrade", "-b", self.old.bin, "-d", self.old.data, "-D", self.data, "-U", "postgres", "--no-sync")

    def hide_unknown_options(self):
        """Recent minor versions give every column the option pg_attver, on which an earlier one's pg_upgrade fails."""
        if b"pg_attver" in (self.bin / "pg_dump").read_bytes():
            return
        with self.old.connect() as admin:
            databases = admin.column("SELECT datname FROM pg_database WHERE datallowconn")
        for database in databases:
            with self.old.connect(database) as db:
                db.execute("UPDATE pg_attribute SET attoptions = NULL WHERE attoptions::text LIKE '{pg_attver=%}'")


def test_every_kind_of_reader_carries_on_after_pg_upgrade():
    with Cluster(pg_config=os.environ.get("FRESHET_UPGRADE_FROM")) as old:
        db = old.new_database()
        estate.create(old, db)
        old.disconnect()
        with Upgraded(old) as new:
            estate.assert_carries_on(new.connect(db.database))
