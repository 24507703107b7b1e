"""`dbt run` keeps readers and writers going too."""

from harness.dbt import NEW_ORDER, ORDERS

GATED = f"select id, gate(amount) as amount from {ORDERS}"
INDEXED = (
    "SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indexrelid JOIN pg_class c ON c.oid = indexrelid"
)


def test_a_model_is_read_while_it_becomes_dynamic_and_while_it_is_edited(db, dbt, halfway, bystander):
    def run_while_used():
        before = bystander.bag("TABLE sales")
        with halfway(dbt.run, "run", "-s", "sales") as run:
            assert bystander.bag("TABLE sales") == before
            bystander.execute(NEW_ORDER)
        run.result()
        db.check("sales", db.status("sales").query)
        db.check("below", "SELECT id FROM orders")

    def indexed():
        return sorted(db.column(f"{INDEXED} WHERE indrelid = 'sales'::regclass AND relname !~ '^freshet'"))

    dbt.model("sales", f"select id, amount from {ORDERS}", "table")
    dbt.model("below", "select id from {{ ref('sales') }}")
    dbt.run()
    dbt.db.execute("SELECT freshet.create_stream('news', 'sales', key => '{id}')")

    dbt.model("sales", GATED, indexes=[{"columns": ["amount"]}])
    run_while_used()
    assert dbt.rows("SELECT id, metadata$change_type FROM news") == [(4, "INSERT")]
    assert dbt.rows("SELECT relname FROM pg_class WHERE relname ~ '__dbt_'") == []

    dbt.model(
        "sales", GATED.replace("as amount", "as amount, id as copy"), indexes=[{"columns": ["copy"], "unique": True}]
    )
    run_while_used()
    assert indexed() == ["copy"]

    # The unique index is no longer wanted, and would refuse the new rows.
    dbt.model("sales", GATED.replace("as amount", "as amount, 1 as copy"))
    dbt.run()
    assert (indexed(), dbt.rows("SELECT DISTINCT copy FROM sales")) == ([], [(1,)])
