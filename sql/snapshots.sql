-- Snapshots: tables that hold what dbt snapshot would write.

CREATE FUNCTION freshet.create_snapshot(
    name text, source text, unique_key text[], strategy text DEFAULT 'check', updated_at text DEFAULT NULL,
    check_cols text[] DEFAULT NULL, hard_deletes text DEFAULT 'ignore', valid_to_current text DEFAULT NULL,
    column_names jsonb DEFAULT NULL, target_lag text DEFAULT 'manual', adopt boolean DEFAULT false,
    or_replace boolean DEFAULT false, if_not_exists boolean DEFAULT false)
RETURNS regclass LANGUAGE c AS 'MODULE_PATHNAME', 'create_snapshot_wrapper';
COMMENT ON FUNCTION freshet.create_snapshot IS
    'Creates a table of the states that each refresh sees, as dbt snapshot writes it. source: a relation''s name or '
    'a query. strategy: check or timestamp. hard_deletes: ignore, invalidate or new_record. adopt carries on a '
    'table that dbt wrote.';
