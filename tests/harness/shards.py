"""A hub whose tables have their partitions on other servers, by postgres_fdw."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

from harness.cluster import PORT

SALES = "(id int, shop int, cents int)"
TOTALS = "SELECT shop, count(*), sum(cents), avg(cents), max(cents) FROM sales GROUP BY shop"


class Shards:
    """`shards[n]` is a superuser's connection to the database behind the foreign server `shard_n`."""

    def __init__(self, hub, servers):
        self.hub, self.servers, self._connections = hub, [], []
        hub.execute("CREATE EXTENSION postgres_fdw")
        for server in servers:
            self.add(server.new_database(), server)

    def add(self, db, server):
        name = f"shard_{len(self.servers)}"
        self.servers.append(server)
        self._connections.append(db)
        self.hub.execute(f"""CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw
                OPTIONS (host '{server.home}', port '{PORT}', dbname '{db.database}', batch_size '1000');
            CREATE USER MAPPING FOR postgres SERVER {name} OPTIONS (user 'postgres')""")
        return db

    def __getitem__(self, number):
        return self._connections[number]

    def __len__(self):
        return len(self._connections)

    def execute(self, sql):
        for shard in self._connections:
            shard.execute(sql)

    def partition(self, table, columns, remote_columns=None):
        """Spreads a new table over all the shards, by the hash of `id`."""
        self.hub.execute(f"CREATE TABLE {table} {columns} PARTITION BY HASH (id)")
        for number, shard in enumerate(self._connections):
            shard.execute(f"CREATE TABLE {table} {remote_columns or columns}")
            self.hub.execute(f"""CREATE FOREIGN TABLE {table}_{number} PARTITION OF {table}
                FOR VALUES WITH (MODULUS {len(self)}, REMAINDER {number})
                SERVER shard_{number} OPTIONS (table_name '{table}')""")

    def rows_received(self, table="kept"):
        return self.hub.value("SELECT sum(rows_received) FROM freshet.shards WHERE name = %s::regclass", [table])

    def stop(self, number):
        self.servers[number].run("pg_ctl", "-D", self.servers[number].data, "-m", "immediate", "stop")

    def start(self, number):
        self.servers[number].start()
        self.reconnect(number)

    def reconnect(self, number):
        self._connections[number] = self.servers[number].connect(self[number].database)

    @contextmanager
    def away(self, number):
        # A crash would make the server tell its sessions so in warnings, which the hub passes on.
        self.servers[number].run("pg_ctl", "-D", self.servers[number].data, "-m", "fast", "stop")
        try:
            yield
        finally:
            self.start(number)

    @contextmanager
    def frozen(self, number):
        """All the server's processes stand still, and its connections stay open."""
        postmaster = int((self.servers[number].data / "postmaster.pid").read_text().split()[0])
        pids = [postmaster]
        os.kill(postmaster, signal.SIGSTOP)
        try:
            pids += map(int, Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split())
            for pid in pids:
                os.kill(pid, signal.SIGSTOP)
            yield
        finally:
            for pid in reversed(pids):
                os.kill(pid, signal.SIGCONT)

    def wait_until_bare(self, *numbers):
        """Waits until nothing of any fragment is left on these shards, or on all."""
        for number in numbers or range(len(self)):
            self[number].wait_for("NOT EXISTS (TABLE freshet.logs) AND NOT EXISTS (TABLE freshet.fragments)")
            left = "FROM pg_class WHERE relnamespace = 'freshet'::regnamespace AND relname ~ '_[0-9]+$'"
            assert self[number].column(f"SELECT relname {left}") == []
