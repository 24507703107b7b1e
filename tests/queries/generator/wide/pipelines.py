"""Dynamic tables that a query reads, and that its refresh or its live view pulls along."""

from dataclasses import replace

from queries.generator.model import Group

GROUP = Group()


@GROUP.operator(3)
def dynamic_table_upstream(b):
    inner = b.uncorrelated().relation()
    name = b.name(f"{b.query.name}_upstream")
    b.query.views.append(f"SELECT freshet.create_dynamic_table('{name}', $${inner.query}$$, 'downstream')")
    return replace(inner, sql=name)
