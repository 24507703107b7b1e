"""Names whose bytes have no form in UTF-8 are names like any other."""

import psycopg
import pytest


@pytest.fixture(params=[("SQL_ASCII", b"cr\xe8me"), ("SQL_ASCII", b"cr\xc3\xa8me\xff"), ("WIN1252", b"cr\xe8me\x81")])
def run(request, server):
    """Runs a statement, with the odd name in the place of each ODD, and gives its first value."""
    encoding, name = request.param
    database = f"encoded_{request.param_index}"
    with server.connect() as admin:
        admin.execute(f"CREATE DATABASE {database} TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'")
    with psycopg.connect(f"{server.dsn(database)} client_encoding=SQL_ASCII", autocommit=True) as connection:

        def execute(statement):
            cursor = connection.execute(statement.encode().replace(b"ODD", name))
            return cursor.pgresult.get_value(0, 0) if cursor.pgresult.ntuples else None

        execute("CREATE EXTENSION freshet; CREATE TABLE items AS SELECT 1 AS id")
        execute("SELECT freshet.create_dynamic_table('total', 'SELECT sum(id) FROM items', target_lag => 'manual')")
        yield execute


def test_unrelated_ddl_never_fails(run):
    for statement in [
        "CREATE SCHEMA ODD",
        "CREATE TYPE ODD.mood AS ENUM ('ODD')",
        "ALTER TYPE ODD.mood RENAME VALUE 'ODD' TO 'ODD2'",
        "CREATE TABLE ODD.ODD (id int)",
        "ALTER TABLE ODD.ODD ADD ODD ODD.mood",
        "ALTER TABLE ODD.ODD RENAME ODD TO ODD2",
        "CREATE FUNCTION ODD() RETURNS int RETURN 1",
        "ALTER FUNCTION ODD RENAME TO ODD2",
        "DROP FUNCTION ODD2",
        "ALTER SCHEMA ODD RENAME TO ODD2",
        "DROP SCHEMA ODD2 CASCADE",
    ]:
        run(statement)
    assert run("SELECT action FROM freshet.refresh('total')") == b"no_data"


def test_a_source_may_get_such_names(run):
    run("SELECT freshet.create_stream('changes', 'items'), freshet.create_snapshot('snap', 'TABLE items', '{id}')")
    run("ALTER TABLE items RENAME id TO ODD; ALTER TABLE items RENAME TO ODD")
    run("INSERT INTO ODD VALUES (2)")
    assert run("SELECT action FROM freshet.refresh('total')") == b"incremental"
    run("SELECT freshet.refresh('snap')")
    sums = ["TABLE total", "SELECT sum(ODD) FROM changes", "SELECT sum(ODD) FROM snap"]
    assert [run(query) for query in sums] == [b"3", b"2", b"3"]
