"""Every kind of reader on one partitioned table, owned by an ordinary role, each with changes pending."""

from harness.tasks import resume, wait_for_suspension

TOTALS = "SELECT kind, count(*) AS n, sum(price) AS total FROM goods GROUP BY kind"
SIZES = "SELECT max(total) AS top, count(DISTINCT n) AS sizes FROM totals"
TABLES = ["totals", "sizes", "frozen", "seen", "states", "latest"]

SOURCES = """
    CREATE TYPE grade AS ENUM ('fine', 'poor');
    CREATE TABLE goods (id int, kind grade, price int, gone int, label text) PARTITION BY RANGE (id);
    CREATE TABLE goods_low PARTITION OF goods FOR VALUES FROM (0) TO (3);
    CREATE TABLE goods_high PARTITION OF goods DEFAULT;
    ALTER TABLE goods DROP gone;
    -- PostgreSQL cannot restore a partitioned table's primary key with --clean.
    CREATE UNIQUE INDEX ON goods (id);
    INSERT INTO goods VALUES (1, 'fine', 10), (2, 'fine', 20), (3, 'poor', 30);
    CREATE TABLE quotes (id int, at date, price int);
    INSERT INTO quotes VALUES (1, '2026-01-01', 10), (1, '2026-01-03', 12);
    CREATE TABLE sink (change text, id int, price int)"""

READERS = """
    SELECT freshet.create_live_view('totals_now', 'totals');
    SELECT freshet.create_stream('changes', 'goods', 'changelog');
    SELECT freshet.create_stream('loading', 'goods', show_initial_rows => true);
    SELECT freshet.create_snapshot('seen', 'goods', '{id}', hard_deletes => 'invalidate');
    SELECT freshet.create_history('states', 'goods', '{id}', target_lag => 'manual');
    SELECT freshet.create_dimension('latest', 'quotes', '{id}', '{at}', target_lag => 'manual');
    SELECT freshet.create_task('drain', 'INSERT INTO sink SELECT metadata$change_type, id, price FROM changes',
        condition => $$freshet.stream_has_data('changes')$$);
    SELECT freshet.create_task('rest', $$SELECT freshet.suspend_task('drain')$$, after => '{drain}')"""


def create(server, db):
    create_readers(server, db)
    write_more(db)


def create_readers(server, db):
    """The last write is from a transaction that was open while every reader moved on."""
    if not db.value("SELECT to_regrole('keeper')"):
        db.execute("CREATE ROLE keeper LOGIN")
    db.execute("GRANT CREATE ON SCHEMA public TO keeper")
    # Transaction ids that a new cluster has not reached would look like its future.
    burn_xids(db, 2000)
    with server.connect(db.database, "keeper") as keeper, server.connect(db.database) as late:
        keeper.execute(SOURCES)
        keeper.create("totals", TOTALS, target_lag="downstream")
        keeper.create("sizes", SIZES)
        keeper.create("frozen", "SELECT id, price FROM goods", immutable_where="id = 1")
        keeper.execute(READERS)
        with late.transaction():
            late.execute("INSERT INTO goods VALUES (4, 'poor', 40, repeat('long', 5000))")
            keeper.execute("UPDATE goods SET price = 11 WHERE id = 1; SELECT freshet.refresh('totals')")
            keeper.execute("SELECT freshet.execute_task('drain')")
            for name in TABLES:
                keeper.refresh(name)


def write_more(db):
    db.execute("UPDATE goods SET price = 21 WHERE id = 2")
    db.execute("UPDATE goods SET price = 22 WHERE id = 2")
    db.execute("DELETE FROM goods WHERE id = 3; INSERT INTO quotes VALUES (1, '2026-01-02', 11)")


def burn_xids(db, count):
    db.execute(f"DO 'BEGIN FOR i IN 1..{count} LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END'")


def assert_readable(db):
    """What a standby can show too."""
    db.assert_same("totals_now", TOTALS)
    assert db.rows("SELECT id, price FROM loading ORDER BY 1") == [(1, 11), (2, 22), (4, 40)]
    assert db.value("SELECT count(*) FROM changes") == 6
    assert db.rows("SELECT DISTINCT owner::text, state FROM freshet.dynamic_tables") == [("keeper", "active")]
    assert db.rows("TABLE freshet.health") == []


def assert_carries_on(db):
    """Each reader takes in what was pending and one more write, once, and is then incremental again."""
    assert_readable(db)
    db.execute("UPDATE goods SET price = 23 WHERE id = 2")
    for name in TABLES:
        db.refresh(name)
    db.assert_same("totals", TOTALS)
    db.assert_same("sizes", SIZES)
    db.assert_same("frozen", "VALUES (1, 10), (2, 23), (4, 40)")
    assert db.rows("SELECT id, price, dbt_valid_to IS NULL FROM seen ORDER BY id, dbt_valid_from") == [
        *[(1, 10, False), (1, 11, True), (2, 20, False), (2, 23, True), (3, 30, False), (4, 40, True)]
    ]
    assert db.rows("SELECT id, price, is_current FROM states ORDER BY id, valid_from") == [
        *[(1, 10, False), (1, 11, True), (2, 20, False), (2, 21, False), (2, 22, False), (2, 23, True)],
        *[(3, 30, False), (4, 40, True)],
    ]
    assert db.value("SELECT length(label) FROM states WHERE id = 4") == 20000
    assert db.column("SELECT price FROM latest ORDER BY valid_from") == [10, 11, 12]
    for name in ["seen", "states", "latest"]:
        assert db.rows("SELECT * FROM freshet.check_history(%s::regclass)", [name]) == []

    resume(db, "rest", "drain")
    wait_for_suspension(db, "drain")
    assert db.rows("SELECT left(change, 1), array_agg(price ORDER BY price) FROM sink GROUP BY 1 ORDER BY 1") == [
        *[("D", [30]), ("I", [40]), ("U", [10, 11, 20, 21, 21, 22, 22, 23])]
    ]

    db.execute("INSERT INTO goods VALUES (5, 'fine', 50); INSERT INTO quotes VALUES (2, '2026-01-01', 20)")
    assert {db.refresh(name).action for name in TABLES} == {"incremental"}
    for stream in db.column("SELECT name::text FROM freshet.streams"):
        db.execute(f"SELECT count(*) FROM {stream}")
        db.execute("SELECT freshet.advance_stream(%s::regclass)", [stream])
    db.wait_for("sum(rows) = 0 FROM freshet.change_logs")
    assert db.rows("TABLE freshet.health") == []
