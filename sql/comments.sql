-- What \df+, \dv+ and \dt+ show. A comment that starts with "Internal:" keeps its object out of the reference.

COMMENT ON FUNCTION freshet.advance_stream IS
    'Consumes the rows that this transaction has read, or else all that are pending.';
COMMENT ON FUNCTION freshet.alter_dynamic_table IS
    'Changes the options of a dynamic table. NULL keeps a value, and an empty immutable_where clears it.';
COMMENT ON FUNCTION freshet.as_of IS 'The versions in effect at a moment, as in as_of(NULL::dim_customer, now()).';
COMMENT ON FUNCTION freshet.assign_stream IS
    'Notes the table that consumes a stream. The dbt package lets no other model read it. NULL clears the note.';
COMMENT ON FUNCTION freshet.check_history IS
    'Lists the versions in a table that overlap, are empty or are open together. For a table that freshet did not '
    'build, give key, valid_from and valid_to.';
COMMENT ON FUNCTION freshet.create_dimension IS
    'Creates a dimension of scd_type 1 or 2 over change events that may arrive in any order. changelog: a '
    'relation''s name or a query. The first of sequence_by gives valid_from, and the others break ties.';
COMMENT ON FUNCTION freshet.create_dynamic_table IS
    'Creates a table that keeps itself equal to a query. target_lag: an interval from 100 ms up, downstream or '
    'manual. refresh_mode: auto, incremental or full. initialize: on_create or on_schedule. Rows that meet '
    'immutable_where never change. DROP TABLE removes it.';
COMMENT ON FUNCTION freshet.create_history IS
    'Creates a table of every committed state of the rows of another. key: by default the primary key. A change to '
    'one of track_columns, by default any, starts a version.';
COMMENT ON FUNCTION freshet.create_live_view IS 'Creates a view of a dynamic table with its pending changes applied.';
COMMENT ON FUNCTION freshet.create_snapshot IS
    'Creates a table of the states that each refresh sees, as dbt snapshot writes it. source: a relation''s name or '
    'a query. strategy: check or timestamp. hard_deletes: ignore, invalidate or new_record. adopt carries on a '
    'table that dbt wrote.';
COMMENT ON FUNCTION freshet.create_stream IS
    'Creates a view of the changes to a table, which a statement consumes by reading it and writing. mode: standard '
    '(the net change per key), append_only or changelog. DROP VIEW removes it.';
COMMENT ON FUNCTION freshet.create_task IS
    'Creates a suspended task: SQL to run on a schedule, on a condition or after other tasks. schedule: an '
    'interval, five cron fields, or USING CRON with those and a time zone. resume_task starts it.';
COMMENT ON FUNCTION freshet.data_timestamp IS
    'The oldest moment up to which one of these tables and views is complete.';
COMMENT ON FUNCTION freshet.detach IS 'Turns a dynamic table into a plain one, with the rows that it has.';
COMMENT ON FUNCTION freshet.drop_task IS 'Removes a task and its history, once it is not running.';
COMMENT ON FUNCTION freshet.execute_task IS
    'Runs one task now, in this transaction, if its condition holds. Returns succeeded or skipped.';
COMMENT ON FUNCTION freshet.explain IS 'Shows how a dynamic table is refreshed, and the indexes that would help.';
COMMENT ON FUNCTION freshet.explain_query IS 'Tells whether a query could be refreshed incrementally, and if not, why.';
COMMENT ON FUNCTION freshet.refresh IS
    'Brings a dynamic table, and those upstream, up to one snapshot. rebuild recomputes it from its sources.';
COMMENT ON FUNCTION freshet.resume IS 'Lets the scheduler refresh a dynamic table again, starting at once.';
COMMENT ON FUNCTION freshet.resume_task IS 'Lets the scheduler run a task.';
COMMENT ON FUNCTION freshet.stream_has_data IS 'Whether a stream may have rows. It is never false while it has.';
COMMENT ON FUNCTION freshet.surrogate_key IS 'The key that dbt_utils.generate_surrogate_key gives for these values.';
COMMENT ON FUNCTION freshet.suspend IS 'Stops the scheduled refreshes of a dynamic table.';
COMMENT ON FUNCTION freshet.suspend_task IS 'Stops the scheduled runs of a task. One that has begun goes on.';
COMMENT ON FUNCTION freshet.translate IS 'Rewrites QUALIFY and * EXCEPT (...) as plain PostgreSQL.';
COMMENT ON FUNCTION freshet.verify IS
    'Refreshes a dynamic table, then counts the rows in which it differs from its query.';

COMMENT ON VIEW freshet.change_logs IS 'The size of each change log, and the reader that holds it back.';
COMMENT ON VIEW freshet.dependents IS 'The freshet tables and streams that follow each of your tables and views.';
COMMENT ON VIEW freshet.dynamic_tables IS 'Each dynamic table, with its options, state and lag.';
COMMENT ON VIEW freshet.health IS 'What needs attention, and what to do about it. Empty when all is well.';
COMMENT ON VIEW freshet.lineage IS 'The tables that each dynamic table and stream reads, through views too.';
COMMENT ON VIEW freshet.locks IS 'freshet''s own locks in this database, which pg_locks shows as advisory ones.';
COMMENT ON VIEW freshet.refresh_history IS 'The refreshes that had something to do, and those that failed.';
COMMENT ON VIEW freshet.streams IS 'Each stream, with its source and whether it has anything to consume.';
COMMENT ON VIEW freshet.task_history IS 'Each attempt to run a task, but for those that its condition skipped.';
COMMENT ON VIEW freshet.tasks IS 'Each task, with its options, state and next run.';

COMMENT ON FUNCTION freshet.after_command IS 'Internal: lets the readers of a source follow what DDL has done to it.';
COMMENT ON FUNCTION freshet.after_drop IS 'Internal: refuses to drop what is read, and forgets dropped tables.';
COMMENT ON AGGREGATE freshet.any_value(anyelement) IS 'Internal: one of the values that are not NULL.';
COMMENT ON FUNCTION freshet.as_of_query IS 'Internal: the query that as_of runs.';
COMMENT ON FUNCTION freshet.before_command IS 'Internal: notes how a source is before DDL changes it.';
COMMENT ON FUNCTION freshet.capture IS 'Internal: logs the changes to a source.';
COMMENT ON FUNCTION freshet.guard_catalog IS 'Internal: lets only freshet and a restore write to freshet''s tables.';
COMMENT ON FUNCTION freshet.is_visible IS
    'Internal: whether the current role owns or may read a relation, or is in pg_monitor.';
COMMENT ON FUNCTION freshet.keep_first IS 'Internal: the step of any_value.';
COMMENT ON FUNCTION freshet.keep_last IS 'Internal: the step of last_known.';
COMMENT ON FUNCTION freshet.key_hash IS
    'Internal: a hash that is the same for equal keys, of any types and with NULLs.';
COMMENT ON AGGREGATE freshet.last_known(anyelement) IS 'Internal: the last value that is not NULL.';
COMMENT ON FUNCTION freshet.live_changes IS 'Internal: the rows that a refresh would delete and insert.';
COMMENT ON FUNCTION freshet.log_status IS 'Internal: a row of the view change_logs.';
COMMENT ON FUNCTION freshet.mark_plan IS 'Internal: the planner support of reads_stream.';
COMMENT ON FUNCTION freshet.migrate_logs IS 'Internal: gives the logs of an earlier release this one''s index and guard.';
COMMENT ON FUNCTION freshet.missing_row IS 'Internal: reports that a refresh deleted more rows than a group had.';
COMMENT ON FUNCTION freshet.next_run_at IS 'Internal: the next time on a schedule.';
COMMENT ON FUNCTION freshet.note_restore IS 'Internal: pauses freshet once a restore begins to drop its objects.';
COMMENT ON FUNCTION freshet.reads_stream IS 'Internal: true. Planning it notes that the statement reads a stream.';
COMMENT ON FUNCTION freshet.refuse_null_key IS 'Internal: reports a NULL among the values that identify a row.';
COMMENT ON FUNCTION freshet.refuse_late_start IS 'Internal: reports a version that would not start before its open end.';
COMMENT ON FUNCTION freshet.refuse_repeated_key IS
    'Internal: reports that two rows have the values that should identify one.';
COMMENT ON FUNCTION freshet.refuse_write IS 'Internal: refuses direct writes to a dynamic table.';
COMMENT ON FUNCTION freshet.row_image IS 'Internal: bytes that are the same only for identical values.';
COMMENT ON FUNCTION freshet.scheduler_status IS 'Internal: starts the scheduler if it is needed, and tells how it is.';
COMMENT ON FUNCTION freshet.shown_error IS 'Internal: an error''s message, if the caller is the owner.';
COMMENT ON FUNCTION freshet.stream_rows IS 'Internal: the rows of a stream''s view.';
COMMENT ON FUNCTION freshet.stream_status IS 'Internal: why a stream is stale, and the age of its oldest change.';
COMMENT ON FUNCTION freshet.too_many_rows IS 'Internal: reports that a scalar subquery has more than one row.';
COMMENT ON FUNCTION freshet.version_mismatch IS 'Internal: NULL if the library is of the extension''s version.';
COMMENT ON FUNCTION freshet.wake IS 'Internal: true. Planning it starts the scheduler.';
COMMENT ON FUNCTION freshet.wake_at_login IS 'Internal: starts the scheduler when a client connects, and never fails.';

COMMENT ON VIEW freshet.blockers IS 'Internal: the locks to which a scheduled refresh of each table would give way.';
COMMENT ON VIEW freshet.known_relations IS 'Internal: the relations on which freshet has to follow DDL.';
COMMENT ON VIEW freshet.orphans IS 'Internal: what a restore has brought without its definition.';
COMMENT ON VIEW freshet.task_states IS 'Internal: each task, with what follows from its anchor and its last attempt.';
COMMENT ON VIEW freshet.unvouched IS 'Internal: the relations that a superuser owns and has not vouched for.';
COMMENT ON VIEW freshet.wakers IS 'Internal: the statistics objects by which a query starts the scheduler.';

COMMENT ON TABLE freshet.authors IS 'Internal: who owned each object when it was defined or handed over.';
COMMENT ON TABLE freshet.definitions IS 'Internal: the rows behind freshet.dynamic_tables.';
COMMENT ON TABLE freshet.dependencies IS 'Internal: the rows behind freshet.lineage.';
COMMENT ON SEQUENCE freshet.ids IS 'Internal: numbers logs, dynamic tables, streams and tasks.';
COMMENT ON TABLE freshet.installations IS 'Internal: a row for CREATE EXTENSION, and one for each restore.';
COMMENT ON TABLE freshet.logs IS 'Internal: which source has which change log.';
COMMENT ON TABLE freshet.lost_sources IS 'Internal: the dropped sources whose names readers wait for.';
COMMENT ON TABLE freshet.readers IS 'Internal: how far each reader has read.';
COMMENT ON TABLE freshet.refreshes IS 'Internal: the rows behind freshet.refresh_history.';
COMMENT ON TABLE freshet.stream_definitions IS 'Internal: the rows behind freshet.streams.';
COMMENT ON TABLE freshet.subscriptions IS 'Internal: the logs and columns that each reader needs.';
COMMENT ON TABLE freshet.task_attempts IS 'Internal: the rows behind freshet.task_history.';
COMMENT ON TABLE freshet.task_definitions IS 'Internal: the rows behind freshet.tasks.';
COMMENT ON TABLE freshet.task_progress IS 'Internal: the last scheduled attempt of each task.';
COMMENT ON TABLE freshet.task_skips IS 'Internal: the last turn that each task skipped.';
