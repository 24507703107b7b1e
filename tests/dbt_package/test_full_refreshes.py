"""The warning that a model is refreshed in full, through real dbt."""

import re

from harness.dbt import ORDERS, TOTALS

RANDOM = f"select id, random() as chance from {ORDERS}"


def warned(text):
    return sorted(re.findall(r"(Every|This) refresh of (\w+)", text))


def test_each_run_warns_of_full_refreshes_that_nobody_asked_for_and_none_fails_for_it(dbt):
    dbt.model("chances", RANDOM)
    dbt.model("accepted", RANDOM, refresh_mode="FULL")
    dbt.model("snapped", RANDOM, "freshet_snapshot", unique_key="id", check_cols="all")
    dbt.model("edited", TOTALS, "freshet_snapshot", unique_key="region", check_cols="all")
    dbt.model("staged", f"select * from {ORDERS}", "view")
    dbt.model("below", "select id from {{ ref('staged') }}")
    dbt.model("gone", TOTALS)
    always = [("Every", "chances"), ("Every", "snapped")]
    warnings = dbt.run("build").warnings
    assert warned(warnings) == always
    assert dbt.db.status("chances").refresh_mode_reason in warnings

    dbt.model("edited", TOTALS + " having count(*) > 1", "freshet_snapshot", unique_key="region", check_cols="all")
    dbt.model("staged", f"select * from {ORDERS} where id > 1", "view")
    warnings = dbt.run().warnings
    assert warned(warnings) == [*always, ("This", "below")]
    assert "something it reads, has changed" in warnings
    assert dbt.actions("edited")[-1] == "full"

    dbt.remove("gone")
    for strict in [["--warn-error"], ["--warn-error-options", "{error: all}"]]:
        output = dbt.run("run", "--full-refresh", "-s", "chances", "below", *strict).output
        assert warned(output) == [("Every", "chances")]
        assert "public.gone" in output
