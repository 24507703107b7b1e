-- A carrier reports where each parcel is. Its reports land in a table as they come: some twice, and some late.
-- A stream has the new ones, and a task merges the latest report of each parcel into a fact table.
\echo Declaring the stream and the task
\pset tuples_only on
\pset format unaligned

CREATE TABLE landing_scans (order_id int NOT NULL, place text NOT NULL, scanned_at timestamptz NOT NULL);
CREATE TABLE fact_parcels (order_id int PRIMARY KEY, place text NOT NULL, scanned_at timestamptz NOT NULL);

SELECT freshet.create_stream('new_scans', 'landing_scans', mode => 'append_only');

SELECT freshet.create_task('load_parcels', $$
    MERGE INTO fact_parcels p
    USING (
        SELECT order_id, place, scanned_at FROM new_scans
        QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY scanned_at DESC, place DESC) = 1
    ) s ON s.order_id = p.order_id
    WHEN MATCHED AND (s.scanned_at, s.place) > (p.scanned_at, p.place) THEN
        UPDATE SET place = s.place, scanned_at = s.scanned_at
    WHEN NOT MATCHED THEN
        INSERT VALUES (s.order_id, s.place, s.scanned_at)
$$, condition => $$freshet.stream_has_data('new_scans')$$);

SELECT freshet.resume_task('load_parcels');
