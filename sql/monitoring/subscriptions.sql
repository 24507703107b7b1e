-- A stall is a time in which a logical subscription is not up to date with its publisher.
--
-- pg_stat_subscription has no lag, and its times need care:
--
-- - A subscription that is disabled, or whose worker has failed, has no times at all.
-- - A new worker sets all its times to its own start, and gets a keepalive before it has caught up.
-- - last_msg_send_time is when the publisher sent a message, and not when it committed the change. It is recent all
--   through a long catch-up, and half a minute old on an idle connection.
-- - latest_end_time is that of the last keepalive, which the publisher sends when it has nothing else left to send.

CREATE VIEW freshet.present_stalls AS
WITH workers AS (
    SELECT s.oid AS id, s.subname::text COLLATE "default" AS subscription, s.subenabled AS is_enabled,
           w.received_lsn IS NOT NULL AS is_connected, w.last_msg_send_time AS sent_at,
           CASE WHEN w.latest_end_time > a.backend_start + interval '1 second' THEN w.latest_end_time END AS caught_up_at,
           -- A worker that fails is started again every few seconds, and then looks well for a moment.
           a.backend_start < clock_timestamp() - interval '1 second'
               AND a.state IN ('idle', 'disabled') AND a.wait_event_type IS DISTINCT FROM 'Lock'
               AND (w.latest_end_time >= w.last_msg_send_time
                    OR w.last_msg_receipt_time < clock_timestamp() - interval '1 second') AS is_idle
    FROM pg_subscription s
    LEFT JOIN pg_stat_subscription w ON w.subid = s.oid AND w.relid IS NULL AND w.received_lsn IS NOT NULL
    LEFT JOIN pg_stat_activity a ON a.pid = w.pid
    WHERE s.subdbid = (SELECT oid FROM pg_database WHERE datname = current_database()))
SELECT subscription, NULL::regclass AS copied,
       CASE WHEN NOT is_enabled THEN 'subscription_disabled' WHEN NOT is_connected THEN 'subscription_failed'
            ELSE 'subscription_behind' END AS cause,
       sent_at, caught_up_at
FROM workers WHERE (is_enabled AND is_idle) IS NOT TRUE
UNION ALL
SELECT subscription, srrelid, 'subscription_copying', NULL, NULL
FROM workers JOIN pg_subscription_rel ON srsubid = id WHERE srsubstate NOT IN ('s', 'r') AND is_enabled AND is_connected;
COMMENT ON VIEW freshet.present_stalls IS 'Internal: each subscription that is behind, and each table that one is copying.';

-- The scheduler keeps a row for each row of present_stalls. The rows are not dumped.
CREATE TABLE freshet.noted_stalls (
    subscription text NOT NULL,
    copied regclass,
    since timestamptz NOT NULL);
COMMENT ON TABLE freshet.noted_stalls IS 'Internal: since when each subscription has been behind.';
