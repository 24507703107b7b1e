"""Migrations, none of which may leave a reader broken or stale. Each gives the statements to run."""

from concurrency.soak import bank


def rename_table(db, rng):
    old = bank.names(db)["regions"]
    return [f"ALTER TABLE {old} RENAME TO {'areas' if old == 'regions' else 'regions'}"]


def rename_column(db, rng):
    old = bank.names(db)["note"]
    return [f"ALTER TABLE accounts RENAME {old} TO {'remark' if old == 'note' else 'note'}"]


def add_column(db, rng):
    width = db.value("SELECT relnatts FROM pg_class WHERE oid = 'accounts'::regclass")
    return [f"ALTER TABLE accounts ADD extra_{width} int"] if width < 30 else []


def widen_column(db, rng):
    old = db.value("""SELECT format_type(atttypid, atttypmod) FROM pg_attribute
        WHERE attrelid = 'accounts'::regclass AND attname = 'balance'""")
    types = ["integer", "bigint", *(f"numeric({digits},0)" for digits in range(20, 1000))]
    return [f"ALTER TABLE accounts ALTER balance TYPE {types[types.index(old) + 1]}"]


def move_partition(db, rng):
    is_attached = db.value("SELECT bool_or(relispartition) FROM pg_class WHERE relname = 'events_2'")
    if is_attached is None:
        return [
            """CREATE TABLE events_2 (LIKE events);
            INSERT INTO events_2 SELECT 2, n * 7, nextval('revisions'), n FROM generate_series(1, 50) n"""
        ]
    leaving = rng.choice(["ALTER TABLE events DETACH PARTITION events_2", "DROP TABLE events_2"])
    return [leaving if is_attached else "ALTER TABLE events ATTACH PARTITION events_2 FOR VALUES IN (2)"]


def swap_table(db, rng):
    """As dbt does it, but for building the view over it again in the same transaction."""
    return [
        "DROP TABLE IF EXISTS rates__dbt_tmp, rates__dbt_backup CASCADE",
        f"""CREATE TABLE rates__dbt_tmp AS SELECT n AS region, n % {rng.randint(2, 20)} AS rate
            FROM generate_series(0, {rng.randint(15, 21)}) n;
        ALTER TABLE rates__dbt_tmp ADD PRIMARY KEY (region)""",
        f"""LOCK priced; ALTER TABLE rates RENAME TO rates__dbt_backup; ALTER TABLE rates__dbt_tmp RENAME TO rates;
        CREATE OR REPLACE VIEW priced AS {priced(rng)}""",
        "DROP TABLE rates__dbt_backup CASCADE",
    ]


def swap_view(db, rng):
    return [
        "DROP VIEW IF EXISTS priced__dbt_tmp, priced__dbt_backup CASCADE",
        f"CREATE VIEW priced__dbt_tmp AS {priced(rng)}",
        "ALTER TABLE priced RENAME TO priced__dbt_backup; ALTER TABLE priced__dbt_tmp RENAME TO priced",
        "DROP VIEW priced__dbt_backup CASCADE",
    ]


def priced(rng):
    return f"SELECT region, rate * {rng.randint(2, 3)} AS price FROM rates"


def truncate(db, rng):
    return [f"TRUNCATE {rng.choice(['events', 'events_0'])}"]


def rewrite(db, rng):
    return [rng.choice(["VACUUM FULL accounts", "CLUSTER accounts USING accounts_pkey", "VACUUM FULL totals"])]


def add_or_drop_reader(db, rng):
    if db.value("SELECT to_regclass('visitor')"):
        return ["DROP TABLE visitor"]
    query = rng.choice(["SELECT id, rev FROM accounts", "SELECT id, rev FROM events", "SELECT region, n FROM totals"])
    return [f"SELECT freshet.create_dynamic_table('visitor', '{query}', '500 ms')"]


MIGRATIONS = [
    rename_table,
    rename_column,
    add_column,
    widen_column,
    move_partition,
    swap_table,
    swap_view,
    truncate,
    rewrite,
    add_or_drop_reader,
]


def migrate(db, rng):
    migration = rng.choice(MIGRATIONS)
    for statement in migration(db, rng):
        db.execute(statement)
    return f"DDL: {migration.__name__.replace('_', ' ')}"
