"""DDL reads the catalogs in proportion to the readers that it concerns, and not to their square."""

ROWS = "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_all_tables"

COMMANDS = [
    "ALTER TABLE shop.stock RENAME TO inventory",
    "ALTER TABLE shop.stock RENAME units TO amount",
    "ALTER TABLE shop.stock SET SCHEMA public",
    "ALTER SCHEMA shop RENAME TO store",
    "ALTER SCHEMA marts RENAME TO reports",
    "ALTER TABLE shop.stock ADD extra int",
    "ALTER TABLE shop.stock DROP note",
    "ALTER TABLE shop.stock ALTER units TYPE bigint",
    "DROP TABLE shop.stock CASCADE",
    "DROP SCHEMA marts CASCADE",
    "SELECT freshet.create_dynamic_table('one_more', 'SELECT id, avg(units) FROM shop.stock GROUP BY id', 'manual')",
]


def rows_read_by(db, command):
    with db.transaction(force_rollback=True):
        before = db.value(ROWS)
        db.execute(command)
        return db.value(ROWS) - before


def test_eight_times_the_readers_cost_about_eight_times_as_much(db):
    db.execute("CREATE SCHEMA shop; CREATE SCHEMA marts; CREATE TABLE shop.stock (id int, units int, note text)")
    costs = []
    for numbers in range(8), range(8, 64):
        for number in numbers:
            db.create(f"marts.stock_{number}", "SELECT id, avg(units) FROM shop.stock GROUP BY id")
        costs.append({command: rows_read_by(db, command) for command in COMMANDS})
    few, many = costs
    assert {command: (few[command], rows) for command, rows in many.items() if rows > 11 * few[command]} == {}
