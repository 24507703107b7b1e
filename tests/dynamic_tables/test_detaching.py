"""freshet.detach turns a dynamic table into a plain one."""

from harness.connection import refused


def test_a_detached_table_keeps_its_rows_and_its_readers_and_takes_writes(db, totals):
    db.create("copy", "SELECT * FROM totals")
    before = db.bag("TABLE totals")
    db.execute("SELECT freshet.detach('totals'); DELETE FROM orders")
    assert db.bag("TABLE totals") == before
    assert db.column("SELECT name::text FROM freshet.dynamic_tables") == ["copy"]
    assert db.column("SELECT source::text FROM freshet.change_logs") == ["totals"]
    assert db.column("SELECT indexname FROM pg_indexes WHERE tablename = 'totals'") == []
    db.check_each(["INSERT INTO totals TABLE totals", "DELETE FROM totals"], "copy")


def test_only_the_owner_detaches_and_only_a_dynamic_table(db, totals, modeller):
    with refused("42501", ["totals"]):
        modeller.execute("SELECT freshet.detach('totals')")
    with refused("42809", ["orders"]):
        db.execute("SELECT freshet.detach('orders')")


def test_the_view_shows_the_options_as_they_were_given(db, shop):
    db.create("early", "SELECT * FROM orders", refresh_mode="AUTO", immutable_where="id < 3")
    status = db.status("early")
    assert (status.configured_refresh_mode, status.immutable_where) == ("auto", "id < 3")
