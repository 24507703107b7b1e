"""Everything in the extension has a comment, and all that is not internal is in the reference."""

import re

from harness.manual import ROOT

REFERENCE = " ".join((ROOT / "docs/reference.md").read_text().split())

FUNCTIONS = """SELECT proname, pg_get_function_arguments(oid), pg_get_function_result(oid),
        obj_description(oid, 'pg_proc')
    FROM pg_proc WHERE pronamespace = 'freshet'::regnamespace"""
RELATIONS = """SELECT relname, obj_description(oid, 'pg_class'), has_table_privilege('public', oid, 'SELECT'),
        ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum)
    FROM pg_class c WHERE relnamespace = 'freshet'::regnamespace AND relkind IN ('r', 'v', 'S')"""
SETTINGS = "SELECT name, current_setting(name), short_desc, extra_desc FROM pg_settings WHERE name LIKE 'freshet.%'"


def test_every_function_relation_and_setting_has_a_comment(db):
    db.execute("LOAD 'freshet'")
    comments = [(name, comment) for name, _, _, comment in db.rows(FUNCTIONS)]
    comments += [(name, comment) for name, comment, _, _ in db.rows(RELATIONS)]
    comments += [(name, short and extra) for name, _, short, extra in db.rows(SETTINGS)]
    assert [name for name, comment in comments if not (comment or "").endswith(".")] == []


def signature(name, arguments, result):
    """As the reference writes it: defaults without their casts, and OUT arguments as the result."""
    arguments, *outputs = re.sub(r"::[\w\[\]]+", "", arguments).replace(" DEFAULT ", " = ").split(", OUT ")
    result = f"({', '.join(outputs)})" if outputs else result.replace("TABLE(", "SETOF (")
    shown = f"freshet.{name}({arguments})" + ("" if result == "void" else f" -> {result}")
    return shown.replace("timestamp with time zone", "timestamptz")


def test_the_reference_has_each_function_as_it_is_declared(db):
    public = [row[:3] for row in db.rows(FUNCTIONS) if not row[3].startswith("Internal:")]
    assert [shown for row in public if (shown := signature(*row)) not in REFERENCE] == []


def test_the_reference_has_each_view_with_its_columns(db):
    views = {
        name: columns
        for name, comment, is_public, columns in db.rows(RELATIONS)
        if is_public and not comment.startswith("Internal:")
    }
    for name, columns in views.items():
        listed = re.search(rf"\| `freshet\.{name}` \|[^|]*\|([^|]*)\|", REFERENCE)[1]
        assert re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", listed)) == columns
    assert "health" in views


def test_the_reference_has_each_setting_with_its_default(db):
    db.execute("LOAD 'freshet'")
    rows = re.findall(r"\| `(freshet\.\w+)` \| `(\w+)` \|", REFERENCE)
    assert sorted(rows) == sorted((name, value) for name, value, _, _ in db.rows(SETTINGS))
