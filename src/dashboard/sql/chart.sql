-- The lag of the table $1 in the last $3 seconds, but not before $2. The time since the first of those refreshes is cut
-- into $4 slots. A slot that has refreshes has a bar, with their worst lag and the id of a failed one or of the worst.
WITH refreshes AS MATERIALIZED (
    SELECT id, started_at, lag, state = 'failed' AS has_failed, state = 'upstream_failed' AS is_held_back
    FROM freshet.refresh_history
    WHERE name = $1 AND started_at >= greatest($2, statement_timestamp() - make_interval(secs => $3))),
span AS (
    SELECT min(started_at) AS since, greatest(max(started_at) + '1 ms', statement_timestamp()) AS until FROM refreshes),
bars AS (
    SELECT width_bucket(date_part('epoch', started_at), date_part('epoch', since), date_part('epoch', until), $4) - 1 AS slot,
           round(extract(epoch FROM max(lag)), 3) AS lag, nullif(bool_or(has_failed), false) AS has_failed,
           nullif(bool_or(is_held_back), false) AS is_held_back,
           (array_agg(id ORDER BY has_failed DESC, is_held_back DESC, lag DESC NULLS LAST))[1] AS id
    FROM refreshes, span
    GROUP BY 1)
SELECT since, until, $4 AS slots, ARRAY(SELECT bars FROM bars ORDER BY slot) AS bars FROM span
