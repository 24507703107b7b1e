"""An ordinary role reads shards through its user mapping, and gains no right there."""

import json

import pytest

from harness.connection import refused
from harness.shards import TOTALS


@pytest.fixture
def analyst(db, connect, shards, sales):
    """May create tables on the hub and read `sales`. The shards know the role as `guest`, who may only read there."""
    connection = connect("analyst")
    db.execute("GRANT CREATE ON SCHEMA public TO analyst; GRANT SELECT ON sales TO analyst")
    for number, shard in enumerate(shards):
        if not shard.value("SELECT to_regrole('guest')"):
            shard.execute("CREATE ROLE guest LOGIN")
        shard.execute("GRANT SELECT ON sales TO guest")
        options = "OPTIONS (user 'guest', password_required 'false')"
        db.execute(f"CREATE USER MAPPING FOR analyst SERVER shard_{number} {options}")
    return connection


def test_an_ordinary_role_needs_no_more_than_its_user_mapping(db, shards, analyst):
    shards[0].execute("GRANT TRIGGER ON sales TO guest")
    analyst.create("kept", TOTALS, target_lag="100 ms")
    db.execute("DELETE FROM sales WHERE shop = 1")
    analyst.wait_for("count(*) = 9 FROM kept")
    analyst.assert_same("kept")
    reasons = analyst.column("SELECT full_reason FROM freshet.shards ORDER BY server")
    assert reasons == [None, "the owner lacks the TRIGGER privilege on table public.sales"]
    assert shards[1].rows("SELECT FROM pg_trigger WHERE tgrelid = 'sales'::regclass") == []
    analyst.execute("DROP TABLE kept")
    shards.wait_until_bare()


def test_a_right_that_a_shard_takes_back_stops_the_refreshes(db, shards, analyst):
    analyst.create("kept", TOTALS)
    shards[1].execute("REVOKE SELECT ON sales FROM guest")
    with refused("42501", naming=["shard_1"]):
        analyst.refresh("kept")


def test_row_security_applies_on_either_side(db, shards, analyst):
    analyst.create("kept", TOTALS)
    secure = "ALTER TABLE sales ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON sales USING (shop < {})"
    shards.execute(secure.format(5))
    assert analyst.check("kept") == "incremental"
    assert analyst.value("SELECT count(*) FROM kept") == 5
    db.execute(secure.format(2))
    assert analyst.check("kept") == "full"
    assert analyst.value("SELECT count(*) FROM kept") == 2
    shards.wait_until_bare()


def test_a_policy_on_a_shard_reads_the_settings_of_the_hubs_connection(db, shards, analyst):
    db.execute("ALTER SERVER shard_0 OPTIONS (ADD options '-c app.shop=1')")
    analyst.create("kept", TOTALS)
    shards[0].execute("""ALTER TABLE sales ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON sales USING (shop::text = current_setting('app.shop', true))""")
    for change in "ADD application_name 'hub'", "SET options '-c app.shop=2'", "DROP options":
        db.execute(f"ALTER SERVER shard_0 OPTIONS ({change})")
        assert analyst.check("kept") == "incremental"


def test_a_new_owner_reads_the_shards_by_its_own_mapping(db, shards, analyst):
    shards.execute("ALTER TABLE sales ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON sales USING (shop < 5)")
    db.create("kept", TOTALS)
    db.execute("ALTER TABLE kept OWNER TO analyst; ALTER TABLE kept RENAME TO moved")
    analyst.check("moved", TOTALS)
    owners = "array_agg(relowner::regrole::text) = '{guest}' FROM freshet.fragments JOIN pg_class c ON c.oid = name"
    shards[0].wait_for(owners)


def test_another_roles_view_is_read_in_full_by_that_roles_mapping(db, analyst):
    db.execute("CREATE VIEW all_sales AS TABLE sales; GRANT SELECT ON all_sales TO analyst")
    with refused("0A000", naming=["another role's view"]):
        analyst.create("kept", "SELECT count(*) FROM all_sales")


def test_only_freshet_sends_requests_and_a_request_reaches_no_other_roles_fragment(db, shards, analyst):
    db.create("kept", TOTALS)
    link = db.value("SELECT min(id) FROM freshet.links")
    with refused():
        analyst.execute(f"INSERT INTO freshet.link_{link} (data) VALUES ('{{}}')")

    guest = shards.servers[0].connect(shards[0].database, "guest")
    key, table = shards[0].row("SELECT key, name::text FROM freshet.fragments")
    query = {"template": f"TABLE {table}", "columns": []}
    request = {"key": key, "reader": "", "patience": [1, 0], "settings": [], "lock_timeout": "0", "rebuild": False}
    answers = [
        guest.value("SELECT data FROM freshet.answer_hub(%s)", [json.dumps({**request, "fragments": fragments})])
        for fragments in ([], [{"number": 0, "query": query, "mark": None}])
    ]
    assert json.loads(answers[0]) == {"Pulled": []}
    assert json.loads(answers[1])["Failed"]["sqlstate"] == "42501"
    with refused("08P01"):
        guest.execute("SELECT freshet.answer_hub('nonsense')")
    assert shards[0].column("SELECT name::text FROM freshet.fragments") == [table]
