"""What the sessions do. Each function takes one step, and returns what to count it as."""

from psycopg import Rollback

from concurrency.soak import bank

LEVELS = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]
KEYS = 500
NEXT = "nextval('revisions')"


def write(number, level, db, rng, prepares=False):
    """Writers share no row, and only one is serializable, so PostgreSQL itself gives none of them an error."""

    def keys():
        first = number * KEYS + rng.randrange(KEYS)
        return first, min(first + rng.choice([0, 0, 0, 0, 3, 3, 10, 150]), (number + 1) * KEYS - 1)

    def change_accounts():
        (first, last), amount = keys(), rng.randrange(-50, 100)
        upsert = f"""INSERT INTO accounts SELECT n, (n + {amount} + 50) % 22, {amount}, {NEXT}, 'n' || n
            FROM generate_series({first}, {last}) n
            ON CONFLICT (id) DO UPDATE SET region = excluded.region, rev = {NEXT}"""
        update = f"UPDATE accounts SET balance = balance + {amount}, rev = {NEXT} WHERE id BETWEEN {first} AND {last}"
        db.execute(rng.choice([upsert, upsert, update, f"DELETE FROM accounts WHERE id BETWEEN {first} AND {last}"]))

    gid = f"writer_{number}"
    if prepares and db.rows("SELECT FROM pg_prepared_xacts WHERE gid = %s", [gid]):
        db.execute(f"COMMIT PREPARED '{gid}'")
        return "prepared transactions committed after a kill"
    # A snapshot from before PostgreSQL rewrote the table would see none of its rows.
    db.execute(f"BEGIN ISOLATION LEVEL {level}; LOCK accounts IN ROW EXCLUSIVE MODE")
    for _ in range(rng.randint(1, 3)):
        with db.transaction():
            change_accounts()
            if rng.random() < 0.15:
                raise Rollback
    (first, last), kind, region = keys(), rng.randrange(2), number + 4 * rng.randrange(5)
    others = [
        f"""INSERT INTO events SELECT {kind}, n, {NEXT}, n % 37 FROM generate_series({first}, {last}) n
            ON CONFLICT (kind, id) DO UPDATE SET rev = excluded.rev, amount = {rng.randrange(50)}""",
        f"DELETE FROM events WHERE kind = {kind} AND id BETWEEN {first} AND {last}",
        f"UPDATE rates SET rate = {rng.randrange(100)} WHERE region = {region}",
        f"UPDATE regions_for_writers SET zone = {rng.randrange(4)} WHERE region = {region}",
        f"SELECT pg_sleep({rng.choice([0, 0, 0.05, 0.3])})",
    ]
    db.execute(rng.choice(others))
    if rng.random() < 0.1:
        db.execute("ROLLBACK")
        return "writes rolled back"
    if prepares:
        db.execute(f"PREPARE TRANSACTION '{gid}'")
        db.execute("SELECT pg_sleep(0.05)")
    db.execute(f"COMMIT PREPARED '{gid}'" if prepares else "COMMIT")
    return f"writes committed at {level}" + ", in two phases" * prepares


def consume(db, rng):
    ending = "ROLLBACK" if rng.random() < 0.2 else "COMMIT"
    db.execute(f"BEGIN ISOLATION LEVEL {rng.choice(LEVELS[:2])}")
    db.execute(rng.choice(bank.CONSUMERS))
    db.execute(ending)
    return "stream reads rolled back" if ending == "ROLLBACK" else "stream reads committed"


def refresh(db, rng):
    db.execute(f"BEGIN ISOLATION LEVEL {rng.choice(LEVELS[:2])}")
    if rng.random() < 0.3:
        name = rng.choice(list(bank.TABLES))
        wrong = db.row("SELECT * FROM freshet.verify(%s::regclass)", [name])
        assert wrong == (0, 0), f"{name} differs from its query: {wrong}"
        done = "tables verified under load"
    else:
        done = f"refreshes by call: {db.refresh(rng.choice(bank.REFRESHED), rng.random() < 0.05).action}"
    db.execute("ROLLBACK" if rng.random() < 0.1 else "COMMIT")
    return done


def watch(db, rng):
    if rng.random() < 0.5:
        db.execute(f"TABLE freshet.{rng.choice(['health', 'dynamic_tables', 'streams', 'change_logs', 'activity'])}")
        return "monitoring views read"
    wrong = db.rows(bank.differences(*bank.LIVE_VIEW))
    assert not wrong, f"the live view differs from its query: {wrong[:5]}"
    return "live views verified under load"
