"""Policies give a table's owner the same rows in every session, and show no reader more than they allow."""

import pytest

from harness.connection import refused


@pytest.fixture
def shop(db, connect):
    """An ordinary role that may read the tills, of which row security shows it none yet."""
    connection = connect("shop")
    db.execute("""GRANT CREATE ON SCHEMA public TO PUBLIC; CREATE TABLE tills (tenant text, cash int);
        INSERT INTO tills VALUES ('shop', 5), ('postgres', 7), ('rival', 9);
        ALTER TABLE tills ENABLE ROW LEVEL SECURITY; GRANT SELECT, TRIGGER ON tills TO shop;
        CREATE FUNCTION tenant() RETURNS text STABLE LANGUAGE plpgsql
            AS $$BEGIN RETURN current_setting('app.tenant', true); END$$""")
    return connection


def check_every_session_gives_the_shops_rows(db, connect, shop):
    shop.create("takings", "TABLE tills", refresh_mode="auto", target_lag="downstream")
    rival = connect("rival")
    shop.execute("SELECT freshet.create_live_view('live', 'takings'); GRANT SELECT, TRIGGER ON takings, live TO rival")
    rival.execute("SET app.tenant = 'rival'")
    rival.create("copy", "TABLE takings")
    db.execute("SET app.tenant = 'postgres'")
    for cash, (session, name) in enumerate([(rival, "copy"), (db, "takings"), (connect("shop"), "takings")]):
        db.execute("UPDATE tills SET cash = %s", [cash])
        assert rival.rows("TABLE live") == [("shop", cash)]
        session.refresh(name)
        assert db.rows("TABLE takings") == [("shop", cash)]
    assert rival.rows("SELECT session_user, current_user, current_setting('app.tenant')") == [("rival",) * 3]
    db.execute("UPDATE tills SET cash = 100; SELECT freshet.alter_dynamic_table('takings', target_lag => '100 ms')")
    db.wait_for("count(*) = 0 FROM takings WHERE cash < 100")
    assert db.rows("TABLE takings") == [("shop", 100)]


def test_a_policy_on_session_user_sees_the_owner(db, connect, shop):
    db.execute("CREATE POLICY own ON tills USING (tenant = session_user)")
    check_every_session_gives_the_shops_rows(db, connect, shop)


def test_a_policy_sees_the_setting_of_the_owners_role(db, connect, shop):
    db.execute(f"""CREATE POLICY own ON tills USING (tenant = tenant());
        ALTER DATABASE {db.database} SET app.tenant = 'rival';
        ALTER ROLE shop IN DATABASE {db.database} SET app.tenant = 'shop'""")
    check_every_session_gives_the_shops_rows(db, connect, connect("shop"))
    db.execute(f"ALTER ROLE shop IN DATABASE {db.database} SET app.tenant = 'nobody'")
    db.wait_for("count(*) = 0 FROM takings")


def test_a_policy_sees_the_setting_that_the_creator_had_set(db, connect, shop):
    db.execute("CREATE POLICY own ON tills USING (tenant = current_setting('app.tenant', true))")
    shop.execute("SET app.tenant = 'shop'")
    check_every_session_gives_the_shops_rows(db, connect, shop)
    connect("shop").create("takings", "SELECT * FROM tills WHERE cash > 0", refresh_mode="auto", or_replace=True)
    assert db.rows("TABLE takings") == [("shop", 100)]
    assert "app.tenant" not in str(connect("rival").rows("TABLE freshet.dynamic_tables"))


def test_a_failed_refresh_gives_the_caller_its_own_identity_back(db, connect, shop):
    db.execute("CREATE POLICY own ON tills USING (1 / cash >= 0)")
    shop.create("takings", "TABLE tills", refresh_mode="auto")
    db.execute("UPDATE tills SET cash = 0; SET ROLE shop")
    with refused("22012"):
        db.refresh("takings")
    assert db.rows("SELECT session_user, current_user, current_setting('is_superuser')") == [
        ("postgres", "shop", "off")
    ]
    db.execute("RESET ROLE")
    assert db.rows("SELECT current_user, current_setting('is_superuser')") == [("postgres", "on")]


def test_forced_row_security_on_a_dynamic_table_hides_no_row_from_its_refresh(db, shop):
    shop.execute("CREATE TABLE sales AS SELECT id, id % 3 AS till, id * 7 % 10 AS cash FROM generate_series(1, 30) id")
    queries = [
        "SELECT till, sum(cash), max(cash) FROM sales GROUP BY till",
        "SELECT id, till, lag(cash) OVER (PARTITION BY till ORDER BY id), cash FROM sales",
        "SELECT id, till, cash, sum(cash) OVER (PARTITION BY till) FROM sales",
        "SELECT DISTINCT ON (till) * FROM sales ORDER BY till, cash, id",
    ]
    names = [shop.create(f"kept_{number}", query) for number, query in enumerate(queries)]
    for name in names:
        shop.execute(f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    changes = ["INSERT INTO sales VALUES (31, 1, -1), (0, 2, 50)", "DELETE FROM sales WHERE id IN (31, 0, 15)"]
    db.check_each(changes, *names)


def test_a_live_view_never_shows_pending_rows_past_a_policy(db, connect, shop):
    guest = connect("guest")
    shop.execute("CREATE TABLE raw_mail (addressee name)")
    shop.create("mail", "TABLE raw_mail")
    shop.execute("""SELECT freshet.create_live_view('live', 'mail'); GRANT SELECT ON live TO guest;
        ALTER TABLE mail ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON mail USING (addressee = current_user);
        INSERT INTO raw_mail VALUES ('another')""")
    assert guest.rows("TABLE live") == [("another",)]
    for change in [
        "ALTER TABLE mail FORCE ROW LEVEL SECURITY",
        "ALTER TABLE mail NO FORCE ROW LEVEL SECURITY; ALTER VIEW live SET (security_invoker)",
        "GRANT SELECT ON mail TO guest",
    ]:
        shop.execute(change)
        for query in ["TABLE live", "SELECT * FROM freshet.live_changes('mail', NULL::mail)"]:
            with refused("42501"):
                guest.execute(query)
    assert shop.rows("TABLE live") == [("another",)]
