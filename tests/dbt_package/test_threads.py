"""Many models at once, beside the scheduler."""

import random

from harness.dbt import ORDERS

COLUMNS = ["amount", "length(region)", "extract(day from placed_at)::int"]


def test_threads_and_the_scheduler_build_a_tangled_project(dbt):
    chance = random.Random(7)
    dbt.db.execute("CREATE TABLE others AS TABLE orders")
    dbt.sources("orders", "others")
    kinds = ["table", "view", "incremental", *["dynamic_table"] * 13]
    inputs = [ORDERS, "{{ source('raw', 'others') }}"]
    parents = []
    for number in range(len(kinds)):
        parents.append(chance.choice(inputs[2:]) if number > 6 else chance.choice(inputs[:2]))
        inputs.append(f"{{{{ ref('m{number}') }}}}" if number < 10 else inputs[-1])

    for column in COLUMNS:
        for number, (kind, parent) in enumerate(zip(kinds, parents, strict=True)):
            other = f"(select id, {column} as extra from {inputs[number % 2]})"
            sql = f"select id, amount + extra as amount from {parent} join {other} other using (id)"
            dbt.model(f"m{number}", sql, kind, target_lag="100 ms", unique_key="id", indexes=[{"columns": ["id"]}])
        dbt.db.execute("UPDATE orders SET amount = amount + 1; UPDATE others SET amount = amount + 2")
        dbt.run("run", "--threads", "8")
    assert dbt.rows("SELECT DISTINCT v.* FROM freshet.dynamic_tables, freshet.verify(name) v") == [(0, 0)]
    assert dbt.rows("SELECT DISTINCT state FROM freshet.dynamic_tables") == [("active",)]
