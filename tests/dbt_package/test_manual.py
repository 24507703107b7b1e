"""The files in the pages on dbt build, and the table for Snowflake's users names only what exists."""

import re

from harness.dbt import ROOT
from harness.manual import examples


def write_files(dbt, text):
    """Each block that starts with a path in a comment is a file of the project."""
    for path, content in re.findall(r"```(?:jinja\n--|yaml\n#) (\S+)\n(.*?)```", text, flags=re.S):
        dbt.write(path, content)


def test_the_files_in_the_guide_build(dbt):
    write_files(dbt, (ROOT / "docs/dbt.md").read_text())
    dbt.run("build")
    assert dbt.rows("TABLE sales_by_region") == [("north", 30), ("south", 5)]
    assert dbt.rows("SELECT id FROM largest_orders") == [(2,), (3,)]
    assert dbt.rows("SELECT id FROM order_audit") == dbt.rows("SELECT id FROM order_history") == [(1,), (2,), (3,)]


def test_a_project_is_converted_step_by_step_and_back(dbt):
    page = "docs/converting-dbt.md"
    original, *steps = (ROOT / page).read_text().split("\n## ")
    versions = "SELECT amount FROM orders_snapshot WHERE id = 1"
    write_files(dbt, original)
    dbt.run("build")
    dbt.db.execute("UPDATE orders SET amount = 11 WHERE id = 1")
    dbt.run("build")
    assert dbt.rows("SELECT amount FROM large_orders") == [(10,), (20,)]

    for step in steps:
        if "```jinja" in step or "```yaml" in step:
            write_files(dbt, step)
            built = dbt.run("build")
    assert list(built.statuses.values()).count("pass") == 5
    assert dbt.db.status("orders_snapshot").kind == "snapshot"

    dbt.db.execute("UPDATE orders SET amount = 12 WHERE id = 1")
    for name in ("region_totals", "large_orders", "orders_snapshot"):
        assert dbt.db.refresh(name).action == "incremental"
    assert dbt.rows("TABLE region_totals") == [("north", 32), ("south", 5)]
    assert dbt.rows("SELECT amount FROM large_orders") == [(12,), (20,)]
    assert dbt.rows(versions) == [(10,), (11,), (12,)]
    for query in examples(page, "pgsql")[0].splitlines():
        assert dbt.db.rows(query)

    write_files(dbt, original)
    (dbt.folder / "macros/snapshots.sql").unlink()
    (dbt.folder / "models/freshet.yml").unlink()
    dbt.db.execute("SELECT freshet.detach('orders_snapshot'); UPDATE orders SET amount = 13 WHERE id = 1")
    dbt.run("build")
    assert dbt.rows("TABLE freshet.dynamic_tables") == []
    assert dbt.rows(versions) == [(10,), (11,), (12,), (13,)]


def test_the_table_from_snowflake_names_real_functions_views_and_arguments(db):
    page = (ROOT / "docs/from-snowflake.md").read_text()
    known = db.column("""
        SELECT unnest(proname::text || proargnames) FROM pg_proc WHERE pronamespace = 'freshet'::regnamespace
        UNION SELECT viewname FROM pg_views WHERE schemaname = 'freshet'""")
    named = set(re.findall(r"freshet\.(\w+)", page) + re.findall(r"\b([a-z_]+) =>", page))
    assert len(named) > 20
    assert named <= set(known)
