"""The body of a SQL function is inlined, so a query that calls it follows the tables in it."""

import pytest

from harness.connection import refused

FUNCTIONS = """
    CREATE TABLE customers (id int PRIMARY KEY, gone int, name text COLLATE "C", tier int, credit numeric(6, 2));
    ALTER TABLE customers DROP gone;
    CREATE TABLE tiers (tier int, label varchar(9));
    CREATE TABLE sales (id int PRIMARY KEY, buyer int, amount int, tags int[]);
    INSERT INTO customers VALUES (1, 'ann', 1, 1.5), (2, 'Bob', 2, NULL), (3, NULL, NULL, 2.25);
    INSERT INTO tiers VALUES (1, 'gold'), (2, 'iron'), (NULL, 'none');
    INSERT INTO sales VALUES (1, 1, 10, '{1}'), (2, 1, 20, '{}');
    INSERT INTO sales VALUES (3, 2, 5), (4, NULL, 7), (5, 9, NULL);

    CREATE FUNCTION tier_of(customer int) RETURNS int STABLE LANGUAGE sql
        AS 'SELECT tier FROM customers WHERE id = customer';
    CREATE FUNCTION label_of(int) RETURNS text LANGUAGE sql AS 'SELECT label FROM tiers WHERE tier = $1;';
    CREATE FUNCTION strict_label(int) RETURNS text STRICT
        RETURN (SELECT min(label) FROM tiers WHERE tier IS NOT DISTINCT FROM $1);
    CREATE FUNCTION rank_of(who int) RETURNS text IMMUTABLE RETURN label_of(tier_of(who));
    CREATE FUNCTION name_of(bigint) RETURNS text STABLE BEGIN ATOMIC SELECT name FROM customers WHERE id = $1; END;
    CREATE FUNCTION whole_credit(int) RETURNS int STABLE LANGUAGE sql AS 'SELECT credit FROM customers WHERE id = $1';
    CREATE FUNCTION largest(who int, least_amount int = 0) RETURNS bigint STABLE LANGUAGE sql
        AS 'SELECT amount FROM sales WHERE buyer = who AND amount >= least_amount ORDER BY amount DESC';
    CREATE FUNCTION spent(VARIADIC who int[]) RETURNS numeric STABLE LANGUAGE sql SET search_path = ''
        AS 'SELECT sum(amount) FROM public.sales WHERE buyer = ANY (who)';
    CREATE FUNCTION has_bought(c customers) RETURNS bool STRICT RETURN EXISTS (SELECT FROM sales WHERE buyer = c.id);
    CREATE FUNCTION if_known(anyelement, int) RETURNS anyelement STABLE LANGUAGE sql
        AS 'SELECT $1 FROM customers WHERE id = $2';
    CREATE FUNCTION shown(n int) RETURNS text LANGUAGE sql AS $$SELECT to_char(n, '000')$$;
    CREATE FUNCTION this_year() RETURNS date STABLE RETURN date_trunc('year', now())::date;
    CREATE FUNCTION customer(int) RETURNS customers STABLE LANGUAGE sql AS 'SELECT * FROM customers WHERE id = $1';
    CREATE FUNCTION in_tier(int) RETURNS SETOF customers STABLE LANGUAGE sql
        AS 'SELECT c FROM customers c WHERE tier = $1';
    CREATE FUNCTION sales_of(who int) RETURNS TABLE (id bigint, amount int) STRICT LANGUAGE sql
        AS 'SELECT id, amount FROM sales WHERE buyer IS NOT DISTINCT FROM who ORDER BY id DESC LIMIT 2';
    CREATE FUNCTION amounts(int) RETURNS SETOF int STABLE LANGUAGE sql
        AS 'SELECT amount FROM sales WHERE buyer = $1 ORDER BY id';
    CREATE FUNCTION summary(int, OUT n int, OUT total bigint) STABLE LANGUAGE sql
        AS 'SELECT count(*), sum(amount) FROM sales WHERE buyer = $1';
    CREATE FUNCTION any_rows() RETURNS SETOF record STABLE LANGUAGE sql AS 'TABLE tiers';
    CREATE VIEW ranked AS SELECT id, rank_of(buyer) FROM sales"""

CHANGES = [
    "INSERT INTO sales VALUES (6, 3, 30), (7, 2, 50)",
    "UPDATE customers SET tier = 3 - tier, credit = credit + 1, name = upper(name)",
    "UPDATE tiers SET label = label || '!' WHERE tier IS DISTINCT FROM 2; DELETE FROM sales WHERE id = 2",
    "INSERT INTO customers VALUES (9, 'cy', 1, 0.5); UPDATE sales SET buyer = 9 WHERE id = 1; DELETE FROM tiers",
    "DELETE FROM customers",
]

QUERIES = {
    "scalar": "SELECT id, tier_of(buyer) FROM sales",
    "nested": "SELECT id, label_of(tier_of(buyer + 0)), strict_label(tier_of(buyer)) FROM sales",
    "immutable_in_a_view": "TABLE ranked",
    "cast": "SELECT id, whole_credit(buyer), name_of(buyer) FROM sales",
    "collation": "SELECT string_agg(name_of(buyer), ',' ORDER BY name_of(buyer)) FROM sales",
    "first_row": "SELECT id, largest(id), largest(least_amount => 15, who => id) AS large FROM customers",
    "variadic": "SELECT id, spent(id, 2), spent(1) AS constant FROM customers",
    "whole_row": "SELECT id FROM customers c WHERE has_bought(c)",
    "polymorphic": "SELECT if_known(amount, buyer) AS amount, if_known(tags, buyer) AS tags FROM sales",
    "no_table": "SELECT shown(amount) FROM sales WHERE date '2000-01-01' + id < this_year()",
    "group_key": "SELECT tier_of(buyer), label_of(tier_of(buyer)), count(*) FROM sales GROUP BY tier_of(buyer)",
    "of_a_group_key": "SELECT label_of(id % 3), label_of(count(*)::int) AS n FROM sales GROUP BY id % 3",
    "in_an_aggregate": "SELECT sum(tier_of(buyer)), count(*) FILTER (WHERE rank_of(buyer) = 'gold') FROM sales",
    "of_a_window": "SELECT id, label_of((row_number() OVER (ORDER BY id))::int) FROM sales",
    "in_a_join": "SELECT id, label FROM sales LEFT JOIN tiers ON tier = tier_of(buyer)",
    "in_a_subquery": "SELECT label, (SELECT count(*) FROM sales WHERE tier_of(buyer) = tier) FROM tiers",
    "row": "SELECT id, (customer(buyer)).name, customer(buyer) IS NULL AS is_unknown FROM sales",
    "row_in_from": "SELECT s.id, c.name, c.tier FROM sales s, customer(buyer) c",
    "scalar_in_from": "SELECT id, t FROM sales, tier_of(buyer) t",
    "out_parameters": "SELECT id, s.* FROM customers, summary(id) s",
    "out_parameters_in_select_list": "SELECT id, (summary(id)).* FROM customers",
    "set_of_rows": "SELECT label, c.* FROM tiers t LEFT JOIN in_tier(t.tier) c ON true",
    "table": "SELECT s.id AS sale, other FROM sales s, sales_of(buyer) other_sale, LATERAL to_jsonb(other_sale) other",
    "nested_in_from": "SELECT s.id, name FROM sales s, in_tier(tier_of(buyer))",
    "ordinality": "SELECT id, a.* FROM customers, amounts(id) WITH ORDINALITY a (amount, place)",
    "column_list": "SELECT * FROM any_rows() AS (tier bigint, label text)",
    "set_in_select_list": "SELECT id, amounts(id) FROM customers",
}


@pytest.fixture(autouse=True)
def functions(db):
    db.execute(FUNCTIONS)


def test_a_table_and_its_live_view_follow_the_tables_in_a_body(db):
    for name, query in QUERIES.items():
        db.create(f"t_{name}", query)
        db.execute("SELECT freshet.create_live_view(%s, %s)", [f"live_{name}", f"t_{name}"])
        db.assert_same(f"t_{name}")
    for change in CHANGES:
        db.execute(change)
        for name, query in QUERIES.items():
            db.assert_same(f"live_{name}", query)
            assert db.check(f"t_{name}") in ("incremental", "no_data"), name


READ = "SELECT min(tier) FROM public.customers WHERE id = $1"
NOT_INLINED = {
    "SECURITY DEFINER": f"IMMUTABLE SECURITY DEFINER LANGUAGE sql AS '{READ}'",
    "sets TimeZone": f"STABLE SET timezone = 'UTC' LANGUAGE sql AS '{READ}'",
    "sets search_path for tier_of()": "SET search_path = public LANGUAGE sql AS 'SELECT tier_of($1)'",
    "recursive": "LANGUAGE sql AS 'SELECT CASE WHEN $1 > 3 THEN f($1 - 1) ELSE tier_of($1) END'",
    "not one plain SELECT": f"BEGIN ATOMIC SELECT 1; {READ}; END",
    "random()": "LANGUAGE sql AS 'SELECT tier FROM customers WHERE id = $1 AND random() < 2'",
    "not IMMUTABLE": "STABLE LANGUAGE plpgsql AS 'BEGIN RETURN tier_of($1); END'",
}


def test_a_function_that_cannot_be_inlined_is_named_with_the_cause_and_stays_right(db):
    for cause, rest in NOT_INLINED.items():
        db.execute(f"DROP TABLE IF EXISTS result; DROP FUNCTION IF EXISTS f; CREATE FUNCTION f(int) RETURNS int {rest}")
        db.create("result", "SELECT id, f(buyer) FROM sales", refresh_mode="auto")
        assert cause in db.status("result").refresh_mode_reason
        db.execute("UPDATE customers SET tier = tier + 1")
        assert db.check("result") == "full"


def test_an_immutable_function_that_reads_nothing_is_taken_at_its_word(db):
    db.execute("""CREATE FUNCTION day_of(n int) RETURNS text IMMUTABLE SET timezone = 'UTC' LANGUAGE sql
        AS 'SELECT to_timestamp(n)::date::text'""")
    db.create("result", "SELECT day_of(amount) FROM sales")
    db.check_each(CHANGES[:1], "result")


def test_a_string_that_is_too_long_for_its_field_is_still_an_error(db):
    db.execute("CREATE FUNCTION long() RETURNS SETOF tiers LANGUAGE sql AS $$SELECT id, repeat('x', 20) FROM sales$$")
    with refused("22001"):
        db.create("result", "SELECT * FROM long()", refresh_mode="auto")


def test_a_dynamic_table_in_a_body_is_upstream(db):
    db.create("totals", "SELECT buyer, sum(amount) AS total FROM sales GROUP BY buyer", target_lag="downstream")
    db.execute("CREATE FUNCTION total_of(int) RETURNS bigint RETURN (SELECT total FROM totals WHERE buyer = $1)")
    wanted = "SELECT id, (SELECT sum(amount) FROM sales WHERE buyer = c.id) FROM customers c"
    for mode in ("incremental", "full"):
        db.create(mode + "_table", "SELECT id, total_of(id) FROM customers", refresh_mode=mode)
        db.execute("SELECT freshet.create_live_view(%s, %s)", [f"live_{mode}", mode + "_table"])
        db.execute("UPDATE sales SET amount = amount + 1")
        db.assert_same(f"live_{mode}", wanted)
        assert db.check(mode + "_table", wanted) == mode
    with refused(naming=["itself"]):
        db.create("totals", "SELECT id AS buyer, total_of AS total FROM full_table", or_replace=True)


def test_a_row_freezes_at_the_commit_that_changed_a_table_in_a_body(db):
    db.create("result", "SELECT id, tier_of(buyer) AS tier FROM sales", immutable_where="tier = 5")
    db.execute("UPDATE customers SET tier = 5 WHERE id = 2")
    db.execute("UPDATE customers SET tier = 6 WHERE id = 2")
    db.refresh("result")
    assert db.column("SELECT tier FROM result WHERE id = 3 ORDER BY tier") == [5, 6]
