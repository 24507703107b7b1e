"""An aggregate reads no more of its group than it needs, with no index on the source."""

import pytest

from harness.cost import rows_read

FEW = 400  # Of 6,000 rows in three groups.

CALLS = {
    "floats": "sum(weight), avg(weight), var_pop(id % 2 * 1.0::float8) > 0 AS varies, regr_count(weight, price)",
    "variances": "stddev(price), var_pop(id), sum(price / 7)",
    "bits": "bit_or(id), bit_and(id), bit_xor(id), bool_or(id = 3), bool_and(id > 3)",
    "median": "percentile_cont(0.5) WITHIN GROUP (ORDER BY price), percentile_disc(0.95) WITHIN GROUP (ORDER BY price)",
    "median_of_ties": "percentile_cont(0.5) WITHIN GROUP (ORDER BY CASE WHEN id < 4000 THEN 0 ELSE id END)",
    "quartiles": "percentile_cont(ARRAY[0.25, 0.75]) WITHIN GROUP (ORDER BY weight DESC) FILTER (WHERE id > 9)",
    "distinct_list": "sum(price), string_agg(DISTINCT status, ',' ORDER BY status)",
    "distinct_pairs": "count(DISTINCT (status, price))",
    "mode": "mode() WITHIN GROUP (ORDER BY id / 4)",
    "first_of_array": "(array_agg(status ORDER BY id))[1], (array_agg(id ORDER BY price DESC, id))[1:3] AS dearest",
    "filtered_list": "sum(price), string_agg(status, ',' ORDER BY id) FILTER (WHERE id % 100 = 0)",
}


@pytest.fixture(autouse=True)
def _sales(db):
    db.execute("""SET max_parallel_workers_per_gather = 0;
        CREATE TABLE sales (id int, shop text, status text, price numeric(8, 2), weight float8);
        CREATE PROCEDURE sell(first int, last int) LANGUAGE sql AS $$
            INSERT INTO sales SELECT id, nullif(id % 3, 0), 's' || id % 4, id * 7919 % 6007, id * 31 % 5003 / 4.0
            FROM generate_series(first, last) id $$;
        CALL sell(1, 6000); ANALYZE sales""")


def change(number):
    """Each round takes the first rows away, and with them the first element and the mode."""
    first = 6001 + 6 * number
    return f"CALL sell({first}, {first + 5}); DELETE FROM sales WHERE id IN ({number * 6 + 1}, {number * 6 + 4}, 3)"


@pytest.mark.parametrize("calls", CALLS.values(), ids=CALLS)
def test_a_refresh_reads_a_few_rows_of_a_large_group(db, calls):
    db.create("result", f"SELECT shop, {calls} FROM sales GROUP BY shop")
    # The first search of each kind may build what it searches.
    rows_read(db, f"{change(0)}; DELETE FROM sales WHERE id = 5900 OR price > 6000 OR id BETWEEN 4 AND 7")
    assert rows_read(db, f"{change(1)}; DELETE FROM sales WHERE id IN (2, 5800) OR price > 5995") < FEW


def test_the_first_element_is_found_through_a_view_and_a_cte(db):
    db.execute("CREATE VIEW lists AS SELECT shop, array_agg(status ORDER BY id DESC) AS statuses FROM sales GROUP BY 1")
    db.create("result", "WITH l AS (TABLE lists) SELECT shop, statuses[1] FROM l WHERE statuses[2] IS NOT NULL")
    assert rows_read(db, "CALL sell(6001, 6010)", ["sales"]) == 0


def test_a_list_is_not_read_again_when_only_the_sum_beside_it_changes(db):
    db.create("result", "SELECT shop, sum(price), md5(string_agg(status, '' ORDER BY id)) FROM sales GROUP BY shop")
    assert rows_read(db, "UPDATE sales SET price = price + 1 WHERE id < 9") < FEW


def test_a_large_change_to_many_medians_reads_in_proportion_to_itself(db):
    db.create("result", "SELECT id % 500, percentile_cont(0.5) WITHIN GROUP (ORDER BY price) FROM sales GROUP BY 1")
    rows_read(db, change(0))
    assert rows_read(db, "UPDATE sales SET price = price + 3000 WHERE id <= 1500") < 10 * 1500


def test_explain_says_that_the_parts_of_a_group_are_few(db):
    db.create("result", f"SELECT shop, {CALLS['median']}, sum(weight) FROM sales GROUP BY shop")
    explanation = "\n".join(db.column("SELECT freshet.explain('result')"))
    assert "moves each stored position" in explanation
    assert "from its few stored rows" in explanation
    assert "from its input rows" not in explanation
