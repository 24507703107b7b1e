-- The rows of freshet.health for the tables that miss their lag, and for what makes them late.

-- root_cause is the cause in the root's own row. The last three fields name the root, as far as the caller may know it.
CREATE TYPE freshet.lateness AS (
    name regclass, data_timestamp timestamptz, root_cause text, relation regclass, pid integer, subscription text);

CREATE FUNCTION freshet.find_late_tables()
RETURNS SETOF freshet.lateness STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'find_late_tables_wrapper';
COMMENT ON FUNCTION freshet.find_late_tables IS 'Internal: each table that misses its lag, and why.';

-- A query looks up its C functions before it starts. With this function in between, freshet.health can still report a
-- library that is too old to have find_late_tables. STRICT keeps the planner from inlining the function.
CREATE FUNCTION freshet.late_tables()
RETURNS SETOF freshet.lateness STABLE STRICT ROWS 100 LANGUAGE sql AS 'SELECT * FROM freshet.find_late_tables()';
COMMENT ON FUNCTION freshet.late_tables IS 'Internal: calls find_late_tables.';

CREATE VIEW freshet.lag_problems AS
WITH wordings (root_cause, cause, root_is, explanation) AS (VALUES
    -- In an explanation, %1$s is the table, %2$s the process and %3$s the subscription.
    ('failed',                'upstream_failed',    'table',        '%1$s has failed'),
    ('manual',                'upstream_manual',    'table',        '%1$s is manual, and has changes pending'),
    ('suspended',             'upstream_suspended', 'table',        '%1$s is suspended, and has changes pending'),
    ('running',               'running',            'table',        '%2$s is refreshing %1$s'),
    ('slow',                  'slow',               'table',        'the refreshes of %1$s do not keep up'),
    ('lock_held',             'blocked',            'process',      '%2$s has locked %1$s'),
    ('gave_way',              'blocked',            'process',      '%2$s has a lock that the refresh of %1$s needs'),
    ('restoring',             'blocked',            'process',      '%2$s is restoring a dump'),
    ('no_scheduler',          'no_worker',          'scheduler',    'the scheduler is off, or has no worker'),
    ('workers_busy',          'no_worker',          'scheduler',    'the scheduler''s workers are all busy'),
    ('subscription_disabled', 'upstream_suspended', 'subscription', '%3$s is disabled'),
    ('subscription_failed',   'upstream_failed',    'subscription', '%3$s is not connected to its publisher'),
    ('subscription_behind',   'slow',               'subscription', '%3$s is behind its publisher'),
    ('subscription_copying',  'slow',               'subscription', '%3$s has not finished its first copy')),
late AS MATERIALIZED (
    SELECT l.name::text AS object, statement_timestamp() - l.data_timestamp AS lag, d.target_lag,
           l.data_timestamp + d.lag AS since, w.cause, root_cause,
           CASE w.root_is WHEN 'table' THEN l.relation::text WHEN 'process' THEN named.process
                WHEN 'subscription' THEN named.subscription ELSE 'scheduler' END AS root,
           format(w.explanation, coalesce(l.relation::text, 'a table upstream'), named.process, named.subscription) AS explanation,
           l.relation IS NULL OR freshet.is_visible(l.relation) OR w.root_is <> 'table' AS is_root_visible
    FROM freshet.late_tables() l JOIN freshet.definitions d USING (name) JOIN wordings w USING (root_cause),
    LATERAL (SELECT CASE l.pid WHEN 0 THEN 'a prepared transaction' ELSE 'process ' || l.pid END,
                    'subscription ' || quote_ident(l.subscription)) named (process, subscription))
SELECT object, format('the lag of %s misses the target of %s: %s', lag, target_lag, explanation) AS problem,
       cause, since, root
FROM late
UNION ALL
-- Each root gets a row of its own, unless it has one above or in another part of freshet.health.
SELECT root, min(explanation), min(CASE root_cause WHEN 'gave_way' THEN 'lock_held' ELSE root_cause END), min(since), root
FROM late WHERE root IS NOT NULL AND is_root_visible
GROUP BY root
HAVING NOT bool_or(object = root OR root_cause IN ('failed', 'restoring', 'no_scheduler'));
COMMENT ON VIEW freshet.lag_problems IS 'Internal: the part of freshet.health about missed lags.';
