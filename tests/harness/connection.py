"""A connection with shorthands for freshet's functions and for comparing results."""

from collections import Counter
from contextlib import contextmanager

import psycopg
import pytest
from psycopg.rows import namedtuple_row

from harness.waiting import PATIENCE, wait_until


class Connection(psycopg.Connection):
    """In autocommit mode. A statement that hangs fails instead."""

    @classmethod
    def open(cls, dsn, queries):
        """`queries` maps names to the SQL given to `create`, and is shared by a database's connections."""
        options = f"-c statement_timeout={PATIENCE}s"
        connection = cls.connect(dsn, autocommit=True, prepare_threshold=None, options=options)
        connection.queries = queries
        connection.database = connection.info.dbname
        connection.pid = connection.info.backend_pid
        return connection

    def rows(self, sql, params=None):
        return self.execute(sql, params).fetchall()

    def row(self, sql, params=None):
        """The only row, with its columns as attributes."""
        (row,) = self.cursor(row_factory=namedtuple_row).execute(sql, params).fetchall()
        return row

    def column(self, sql, params=None):
        return [value for (value,) in self.rows(sql, params)]

    def value(self, sql, params=None):
        (value,) = self.column(sql, params)
        return value

    def bag(self, query):
        """The rows as text, so that 1.0 is not 1.00."""
        return Counter(self.column(f"SELECT ROW(q.*)::text FROM ({query}) q"))

    def create(self, name, query, **options):
        """Creates a dynamic table, `manual` and `incremental` by default. Returns the relation's name."""
        options = {"target_lag": "manual", "refresh_mode": "incremental", **options}
        named = "".join(f", {option} => %s" for option in options)
        sql = f"SELECT freshet.create_dynamic_table(%s, %s{named})::text"
        relation = self.value(sql, [name, query, *options.values()])
        self.queries[name] = query
        return relation

    def refresh(self, name, rebuild=False):
        """Returns the row of `freshet.refresh`."""
        return self.row("SELECT * FROM freshet.refresh(%s::regclass, %s)", [name, rebuild])

    def work(self, name, rebuild=False):
        """Refreshes, and returns the action with the numbers of rows inserted and deleted."""
        done = self.refresh(name, rebuild)
        return done.action, done.rows_inserted, done.rows_deleted

    def status(self, name):
        """The table's row of `freshet.dynamic_tables`."""
        return self.row("SELECT * FROM freshet.dynamic_tables WHERE name = %s::regclass", [name])

    def difference(self, name, query=None):
        """Describes how a table differs from a query, by default its own. None if it does not."""
        stored, wanted = self.bag(f"TABLE {name}"), self.bag(query or self.queries[name])
        if stored == wanted:
            return None
        return f"{name} lacks {sample(wanted - stored)} and has too many of {sample(stored - wanted)}"

    def assert_same(self, name, query=None):
        difference = self.difference(name, query)
        assert not difference, difference

    def check(self, name, query=None):
        """Refreshes, asserts that the table equals the query, and returns the action."""
        action = self.refresh(name).action
        self.assert_same(name, query)
        return action

    def check_each(self, statements, *names):
        """Asserts that the tables follow each statement without a full refresh."""
        for statement in statements:
            self.execute(statement)
            for name in names:
                action = self.refresh(name).action
                difference = self.difference(name)
                assert not difference, f"after {statement[:200]}: {difference}"
                assert action in ("incremental", "no_data"), f"after {statement[:200]}: {name} was {action}"

    def skip_without_icu(self):
        if not self.rows("SELECT FROM pg_collation WHERE collname = 'en-x-icu'"):
            pytest.skip("this PostgreSQL has no ICU")

    def wait_for(self, condition):
        """`condition` is what follows SELECT."""
        wait_until(lambda: self.value(f"SELECT {condition}"), condition)

    def wait_until_blocking(self, other, call):
        """Waits until `call`, a future that runs on `other`, waits for a lock of this connection or is over."""
        blocking = f"SELECT {self.pid} = ANY (pg_blocking_pids({other.pid}))"
        wait_until(lambda: call.done() or self.value(blocking), blocking)


def sample(bag):
    return {row[:300]: count for row, count in sorted(bag.items())[:10]}


def describe(error):
    """All the text of an error, which must be one that is meant for users."""
    diag = error.diag
    assert diag.sqlstate not in (None, "XX000", "57014"), f"not a clear error: {error}"
    for leak in ("panicked", "unwrap()", ".rs:"):
        assert leak not in diag.message_primary
    return "\n".join(filter(None, [diag.message_primary, diag.message_detail, diag.message_hint]))


@contextmanager
def refused(sqlstate=None, naming=()):
    """Asserts that the block raises a clear error, with that SQLSTATE and all those words."""
    with pytest.raises(psycopg.Error) as caught:
        yield caught
    text = describe(caught.value)
    assert sqlstate in (None, caught.value.sqlstate), text
    for word in naming:
        assert word.lower() in text.lower()
