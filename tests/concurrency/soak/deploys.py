"""A table that is created, edited and dropped over and over, and a reader that must never see it empty or half made."""

# Each query gives one row for each region, with `rows` as its count of accounts.
QUERIES = [
    "SELECT region, count(*) AS rows FROM accounts GROUP BY region",
    "SELECT region, count(*) AS rows, max(rev) AS rev FROM accounts GROUP BY region",
    "SELECT region, count(*)::numeric AS rows, max(rev)::text AS last FROM accounts GROUP BY region",
    "SELECT region, sum(n) AS rows FROM totals GROUP BY region",
    "SELECT region, count(*) AS rows, sum(weight) AS weight FROM accounts JOIN weights USING (region) GROUP BY region",
]


def query_of(rng):
    """The row of region -1 marks the table as filled."""
    return f"SELECT * FROM (VALUES (-1)) marked (region) FULL JOIN ({rng.choice(QUERIES)}) q USING (region)"


def deploy(db, rng):
    """Only this table reads `weights`, so that source's capture starts and ends with the deploys."""
    if rng.random() < 0.15:
        db.execute("DROP TABLE IF EXISTS deployed")
        return "deploys: drops"
    is_rolled_back = rng.random() < 0.25
    with db.transaction(force_rollback=is_rolled_back):
        create = "SELECT freshet.create_dynamic_table('deployed', %s, '500 ms', or_replace => true)"
        db.execute(create, [query_of(rng)])
        db.execute(f"SELECT pg_sleep({rng.choice([0, 0.2])})")
    if is_rolled_back:
        return "deploys: rolled back"
    wrong = db.row("SELECT * FROM freshet.verify('deployed')")
    assert wrong == (0, 0), f"deployed differs from its query: {wrong}"
    return "deploys: committed and verified"


def use(db, rng):
    db.execute(f"UPDATE weights SET weight = {rng.randrange(100)} WHERE region = {rng.randrange(22)}")
    if not db.value("SELECT to_regclass('deployed')"):
        return "deployed table found missing"
    marks, unfilled = db.row(
        "SELECT count(*) FILTER (WHERE region = -1) AS marks, count(*) - count(rows) AS unfilled FROM deployed"
    )
    assert (marks, unfilled) == (1, 1), f"deployed had {marks} marks and {unfilled} rows without a count"
    return "deployed table read"
