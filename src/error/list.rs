//! Every error that freshet raises, grouped by feature.
//!
//! To add an error, add one entry to its group. An entry has four parts:
//!
//! - the variant of `Error`, with a name for each of its fields;
//! - `sqlstate`, a code from PostgreSQL's appendix "Error Codes";
//! - `message`, a format string that can name those fields;
//! - `hint`, any expression that gives a text. The hint tells the user what to do, and is left out if nothing helps.

use super::declare::declare_errors;
use super::key_fault::KeyFault;
use super::report::Report;

declare_errors! {
    // ---- Arguments and names ----

    NullArgument(argument: &'static str) => {
        sqlstate: "22004",
        message: "{argument} must not be NULL",
        hint: "Pass a value, or leave the argument out if it has a default.",
    }
    InvalidOption { option: &'static str, value: String, valid: String } => {
        sqlstate: "22023",
        message: "invalid value for {option}: \"{value}\"",
        hint: format!("Valid values: {valid}."),
    }
    InvalidName(name: String) => {
        sqlstate: "42602",
        message: "invalid name syntax: \"{name}\"",
        hint: "The first argument is a name or schema.name. One with spaces needs double quotes.",
    }
    Temporary(relation: String) => {
        sqlstate: "0A000",
        message: "relation {relation} cannot be temporary",
        hint: "Name a schema that is not temporary.",
    }
    AlreadyExists(relation: String) => {
        sqlstate: "42P07",
        message: "relation {relation} already exists",
        hint: "Choose another name, or pass or_replace => true or if_not_exists => true.",
    }
    Dropped(oid: u32) => {
        sqlstate: "42P01",
        message: "relation with OID {oid} does not exist",
        hint: "It has been dropped. Look its name up again.",
    }
    UnknownColumn { column: String, relation: String, valid: String } => {
        sqlstate: "42703",
        message: "column \"{column}\" of {relation} does not exist",
        hint: format!("Its columns are: {valid}."),
    }
    ReadOnly(call: &'static str) => {
        sqlstate: "25006",
        message: "cannot execute {call} in a read-only transaction",
        hint: "Call it on the primary, in a transaction that may write.",
    }

    // ---- Rights ----

    NotOwner(object: String) => {
        sqlstate: "42501",
        message: "must be owner of {object}",
        hint: "Call it as the owner, or as a member of that role. freshet's views show who that is.",
    }
    NotReadable(object: String) => {
        sqlstate: "42501",
        message: "permission denied for {object}",
        hint: "Grant SELECT on it. Stored SQL runs as its owner, so there the owner needs that right.",
    }
    CatalogDenied(object: String) => {
        sqlstate: "42501",
        message: "permission denied for {object}",
        hint: "Only freshet's functions, and a superuser's restore, write to its tables.",
    }
    Guest => {
        sqlstate: "42501",
        message: "stored SQL cannot use temporary objects in another role's session",
        hint: "Connect as its owner. A task can also be left to the scheduler.",
    }
    Unvouched { object: String, remedy: String } => {
        sqlstate: "42501",
        message: "{object} is on hold: it may have passed from an ordinary role to a superuser",
        hint: format!("Give it to an ordinary role, or name the superuser to confirm that you trust it: {remedy}"),
    }

    // ---- Queries ----

    InvalidQuery(fault: String) => {
        sqlstate: "0A000",
        message: "the query {fault}",
        hint: "Give one SELECT that reads permanent tables and views. A task can run other SQL, and read streams.",
    }
    RepeatedColumn(column: String) => {
        sqlstate: "42701",
        message: "the query has more than one column named \"{column}\"",
        hint: "Rename one with AS, or list the columns in place of *.",
    }
    NotIncremental(reason: String) => {
        sqlstate: "0A000",
        message: "the query cannot be refreshed incrementally: {reason}",
        hint: "Remove that cause, or pass refresh_mode => 'auto' to recompute it in full.",
    }
    TooManyRows => {
        sqlstate: "21000",
        message: "more than one row returned by a subquery used as an expression",
    }
    LongRecursion => {
        sqlstate: "22000",
        message: "a recursive CTE went on for so long that it may have no end",
    }
    FloatOverflow => {
        sqlstate: "22003",
        message: "value out of range: overflow",
    }

    // ---- Snowflake's scripts ----

    UnknownOption(option: String) => {
        sqlstate: "42601",
        message: "unknown option {option}",
        hint: "Check its spelling. The manual's page From Snowflake lists the options.",
    }
    NotInScript { what: String, remedy: &'static str } => {
        sqlstate: "0A000",
        message: "{what} is not supported in a script",
        hint: *remedy,
    }
    UpdatesUnknown(stream: String) => {
        sqlstate: "0A000",
        message: "stream {stream} cannot tell which rows were updated, because the query of its source has no key",
        hint: "Call freshet.create_stream() for it with key and or_replace. It keeps its changes.",
    }
    NoSuchObject { kind: &'static str, name: String } => {
        sqlstate: match *kind { "schema" => "3F000", "task" | "session variable" => "42704", _ => "42P01" },
        message: "{kind} {name} does not exist",
    }
    NoSuchDatabase { name: String, real: String } => {
        sqlstate: "3D000",
        message: "database {name} does not exist",
        hint: format!("Write {real} for the database of this session, or begin with CREATE DATABASE {name}."),
    }
    ObjectExists { kind: &'static str, name: String } => {
        sqlstate: if *kind == "schema" { "42P06" } else { "42P04" },
        message: "{kind} {name} already exists",
        hint: "Write IF NOT EXISTS.",
    }
    OtherKind { name: String, actual: &'static str, wanted: &'static str } => {
        sqlstate: "42809",
        message: "{name} is a {actual}, and not a {wanted}",
    }
    StillNeeded { relation: String, other: String } => {
        sqlstate: "2BP01",
        message: "cannot drop {relation}, because {other} depends on it",
        hint: "Drop that first.",
    }
    NotMadeByScript { schemas: String, other: String } => {
        sqlstate: "2BP01",
        message: "cannot drop schema {schemas}, because {other} needs it, and no script has made that there",
        hint: "Move or drop that first. Or use PostgreSQL's DROP SCHEMA ... CASCADE, outside freshet.run().",
    }

    // ---- Snowflake's SQL ----

    Syntax(message: String) => {
        sqlstate: "42601",
        message: "{message}",
    }
    Untranslatable(context: &'static str) => {
        sqlstate: "0A000",
        message: "Snowflake's queries cannot be used {context}",
        hint: "They work in SELECT, INSERT, UPDATE, DELETE, MERGE and CREATE TABLE or VIEW AS.",
    }
    TooComplexToTranslate { what: String, remedy: &'static str } => {
        sqlstate: "54001",
        message: "the text is too complex to translate: {what}",
        hint: *remedy,
    }
    NoSuchForm { call: String, forms: String } => {
        sqlstate: "42883",
        message: "function {call} does not exist",
        hint: format!("Snowflake's function of that name works with these arguments: {forms}."),
    }
    RefusedCall { name: String, hint: &'static str } => {
        sqlstate: "0A000",
        message: "this call of {name} cannot have Snowflake's meaning",
        hint: *hint,
    }
    UnreadableTime { kind: String, value: String } => {
        sqlstate: "22007",
        message: "\"{value}\" cannot be read as a {kind}",
        hint: "Give its format, as in to_date(x, 'DD.MM.YYYY'). try_to_date() and its like give NULL for such a text.",
    }
    RepeatedVolatile(what: String) => {
        sqlstate: "0A000",
        message: "{what} is volatile, and would be computed more than once",
        hint: "Compute it in a subquery, and use that subquery's column.",
    }
    RefusedSyntax { construct: &'static str, remedy: &'static str } => {
        sqlstate: "0A000",
        message: "Snowflake's {construct} cannot be translated",
        hint: *remedy,
    }
    UnknownColumnOf { column: String, owner: &'static str } => {
        sqlstate: "42703",
        message: "no column {column} is among the columns of {owner}",
        hint: "Name the columns without their table, and quote those that have capitals.",
    }
    AmbiguousStarColumn(column: String) => {
        sqlstate: "42702",
        message: "column {column} in REPLACE or RENAME is ambiguous",
        hint: "Name each column once, and write the table before the *.",
    }
    AmbiguousAlias(alias: String) => {
        sqlstate: "42702",
        message: "the alias \"{alias}\" is ambiguous",
        hint: "Give the columns of the select list different names.",
    }
    AliasInSubquery(alias: String) => {
        sqlstate: "0A000",
        message: "a subquery in QUALIFY cannot refer to \"{alias}\", which calls a window, aggregate or volatile \
                  function",
        hint: "Compare it outside the subquery, as in n <= (SELECT ...).",
    }

    // ---- Dynamic tables ----

    NotDynamicTable(relation: String) => {
        sqlstate: "42809",
        message: "{relation} is not a dynamic table",
        hint: "The view freshet.dynamic_tables lists them. To reuse the name of another relation, drop that first.",
    }
    NoSuchRefresh { table: String, id: i64 } => {
        sqlstate: "42704",
        message: "{table} has no refresh with the id {id}",
        hint: "The view freshet.refresh_history lists its refreshes, for as long as freshet.history_retention.",
    }
    WrongKind { table: String, kind: &'static str, call: &'static str } => {
        sqlstate: "42809",
        message: "{table} is a {kind}, so {call} does not apply to it",
        hint: wrong_kind_hint(call),
    }
    DirectWrite(table: String) => {
        sqlstate: "42809",
        message: "cannot write to dynamic table {table}",
        hint: "Change its sources, then call freshet.refresh(). freshet.detach() makes it a plain table.",
    }
    OwnColumns(table: String) => {
        sqlstate: "42809",
        message: "cannot add or drop a column of dynamic table {table}",
        hint: "It has its query's columns. Create it with or_replace => true, or make it a plain table with \
               freshet.detach().",
    }
    Cycle(table: String) => {
        sqlstate: "42P17",
        message: "dynamic table {table} would read itself",
        hint: "The view freshet.lineage shows what reads what.",
    }
    Broken { table: String, cause: String } => {
        sqlstate: "55000",
        message: "dynamic table {table} is broken: {cause}",
        hint: "Restore what its query reads, or give it a new query with or_replace => true.",
    }

    // ---- Refreshes ----

    SourceInUse { table: String, written: String } => {
        sqlstate: "55006",
        message: "cannot refresh {table} while its source {written} is being written",
        hint: "Refresh after the statement has ended, or leave it to the scheduler.",
    }
    RefreshedSince(table: String) => {
        sqlstate: "40001",
        message: "could not serialize access: {table} was refreshed after this transaction's snapshot",
        hint: "Retry the transaction.",
    }
    OutOfStep(table: String) => {
        sqlstate: "40001",
        message: "the sources of {table} have changed since its refresh was scheduled",
        hint: "The scheduler tries again.",
    }
    ColumnUsedSince { table: String, object: String } => {
        sqlstate: "40001",
        message: "could not serialize access: {object} began to use a column of {table} while that column was being changed",
        hint: "Retry the transaction.",
    }
    NullInColumn { table: String, column: String } => {
        sqlstate: "23502",
        message: "column {column} of {table} is NOT NULL, and would have a NULL in its new type",
        hint: "Drop the NOT NULL constraint first.",
    }
    LockTimeout => {
        sqlstate: "55P03",
        message: "canceling statement due to lock timeout",
        hint: "Other transactions kept using the table. Try again, or raise lock_timeout.",
    }
    ReshapedSince(table: String) => {
        sqlstate: "40001",
        message: "could not serialize access: a source of {table} was changed by DDL after this transaction's snapshot",
        hint: "Retry the transaction.",
    }
    TriggerInterferes(table: String) => {
        sqlstate: "09000",
        message: "a BEFORE trigger changed or skipped a row of {table}, which must equal its query",
        hint: "Make the trigger return its row unchanged, and compute the value in the query.",
    }
    TradedCascadingKey(table: String) => {
        sqlstate: "55000",
        message: "rows of {table} trade the values of a key that a foreign key follows with ON UPDATE CASCADE",
        hint: "The cascades would leave the referring rows on the wrong row. Refer to a key whose values stay.",
    }
    WouldDeleteReferencedRows { table: String, column: String } => {
        sqlstate: "2BP01",
        message: "column {column} of {table} cannot take its new type without deleting rows that a foreign key refers \
                  to",
        hint: "Drop that column's constraints, or the foreign key, first.",
    }
    UncastableKey { table: String, cause: String } => {
        sqlstate: "2BP01",
        message: "a column of {table} cannot take its new type: its values cannot be cast, and {cause}",
        hint: "Drop that key or index first, and add it again once the table has its new rows.",
    }
    MissingRow => {
        sqlstate: "XX001",
        message: "a row to delete was not there",
        hint: "Call freshet.refresh() with rebuild => true.",
    }

    // ---- Immutable rows ----

    InvalidCondition(fault: String) => {
        sqlstate: "22023",
        message: "immutable_where {fault}",
        hint: "Give one condition on the table's own columns, such as day < current_date - 30.",
    }
    WouldLoseFrozenRows { table: String, column: String } => {
        sqlstate: "55000",
        message: "dynamic table {table} has immutable rows, which would lose their column {column}",
        hint: "Add new columns at the end, or clear immutable_where to rebuild every row.",
    }
    FrozenAtUnknownState { table: String, cause: String } => {
        sqlstate: "55000",
        message: "rows of dynamic table {table} became immutable while they were changing, and their values at that moment are unknown, because {cause}",
        hint: "Call freshet.refresh() with rebuild => true to freeze them with their present values. To prevent this, let immutable_where freeze a row only well after its last change.",
    }
    ErasedRowsUnknown(table: String) => {
        sqlstate: "55000",
        message: "dynamic table {table} lacks immutable rows of its query, and cannot tell the new from the erased ones, because the type of a column has changed",
        hint: "Call freshet.refresh() with rebuild => true to leave them all out. Then insert those that were not erased.",
    }
    WouldChangeFrozenRows { table: String, column: String, of: String } => {
        sqlstate: "55000",
        message: "dynamic table {table} has immutable rows whose values in column {column} do not fit the type {of}",
        hint: "Replace its query with one that casts the column to the type that the table has.",
    }
    MutableRowWrite(table: String) => {
        sqlstate: "42809",
        message: "cannot write to dynamic table {table}, because the old or the new row does not meet immutable_where",
        hint: "Only immutable rows can be corrected. For the others, change the table's sources.",
    }
    RefreshBeforeCorrection { table: String, cause: &'static str } => {
        sqlstate: "55000",
        message: "cannot write to dynamic table {table} yet, because {cause}",
        hint: "Call freshet.refresh() first.",
    }
    BackfillWithoutCondition => {
        sqlstate: "22023",
        message: "backfill_from needs immutable_where",
        hint: "Give the condition that the copied rows meet. The query computes all other rows.",
    }
    ArchiveLacksColumn { archive: String, column: String } => {
        sqlstate: "42703",
        message: "cannot backfill from {archive}, because it has no column {column}",
        hint: "Columns are matched by name. Backfill from a view that has each of the query's columns.",
    }
    ArchiveDoesNotFit { archive: String, column: String, of: String } => {
        sqlstate: "42804",
        message: "cannot backfill from {archive}, because values in its column {column} do not fit the type {of}",
        hint: "Cast the column in the query to the type that it has there, or backfill from a view that converts it.",
    }

    // ---- Expectations ----

    ExpectationFailed { table: String, expectation: String, by: String, has_immutable_rows: bool } => {
        sqlstate: "23514",
        message: "expectation \"{expectation}\" of dynamic table {table} is violated by {by}",
        hint: if *has_immutable_rows {
            "Mend the row in its source. If it is immutable, make the expectation warn, and correct the row in the table."
        } else {
            "freshet.failing_rows() shows the source rows to mend. With on_violation => 'drop' they would be set aside."
        },
    }
    ExpectationExists { table: String, expectation: String } => {
        sqlstate: "42710",
        message: "dynamic table {table} already has an expectation \"{expectation}\"",
        hint: "Pass or_replace => true to replace it.",
    }
    NoSuchExpectation { table: String, expectation: String } => {
        sqlstate: "42704",
        message: "dynamic table {table} has no expectation \"{expectation}\"",
        hint: "The view freshet.expectations lists them.",
    }
    NotOneCondition => {
        sqlstate: "22023",
        message: "an expectation must be one condition",
        hint: "Give a condition on the table's own columns, such as amount > 0.",
    }
    ExpectationCycle { table: String, expectation: String } => {
        sqlstate: "42P17",
        message: "expectation \"{expectation}\" would make dynamic table {table} read itself",
        hint: "To compare rows with each other, add a column such as count(*) OVER (PARTITION BY id) to the query, and test that.",
    }
    WouldBreakExpectation { table: String, expectation: String, cause: String } => {
        sqlstate: "2BP01",
        message: "the new query of {table} does not fit its expectation \"{expectation}\": {cause}",
        hint: "Call freshet.drop_expectation() first.",
    }
    WouldDropImmutableRows(table: String) => {
        sqlstate: "55000",
        message: "an expectation cannot drop rows of {table}, because under immutable_where they might never come back",
        hint: "Use warn or fail, or drop the rows in a dynamic table that reads this one.",
    }
    VerdictWouldChange { table: String, expectation: String, cause: String } => {
        sqlstate: "55000",
        message: "{table} has immutable_where, so its expectation \"{expectation}\" must depend on the row alone, but {cause}",
        hint: "Put that expectation on a dynamic table that this one reads, or on one that reads this one.",
    }
    WouldDropVersions(table: String) => {
        sqlstate: "55000",
        message: "an expectation cannot drop rows of {table}, because that would leave gaps between its versions",
        hint: "Drop the rows in a dynamic table, and use that as the dimension's changelog.",
    }
    ViolationsUnderRowSecurity(table: String) => {
        sqlstate: "42501",
        message: "cannot read the violations of {table}, because its row security applies to the reader",
        hint: "Ask its owner to call freshet.violations().",
    }

    // ---- Live views ----

    LiveViewNotGranted(table: String) => {
        sqlstate: "42501",
        message: "permission denied for the live rows of {table}",
        hint: "Grant SELECT on the table, or on the whole live view. A view over it does not pass that on.",
    }
    LiveViewUnderRowSecurity(table: String) => {
        sqlstate: "42501",
        message: "cannot read the live rows of {table}, because its row security applies to the reader",
        hint: "Policies cannot filter pending rows. Read the table, or filter a view that has its owner's rights.",
    }
    FrozenIsNotLive(table: String) => {
        sqlstate: "55000",
        message: "dynamic table {table} has immutable_where, so it cannot have a live view",
        hint: "Clear it with alter_dynamic_table(name, immutable_where => '').",
    }
    LiveCannotFreeze(table: String) => {
        sqlstate: "55000",
        message: "dynamic table {table} has a live view, so it cannot have immutable_where",
        hint: "Drop the live view first.",
    }
    LiveViewOfPlainTable(table: String) => {
        sqlstate: "42809",
        message: "cannot read a live view of {table}, which is no longer a dynamic table",
        hint: "The table was detached. Read the table itself, and drop the view.",
    }
    NoPreview => {
        sqlstate: "55000",
        message: "its refresh would be full, or the pending changes are too many",
    }

    // ---- Capture and DDL ----

    RowTooLarge { table: String, megabytes: usize } => {
        sqlstate: "54000",
        message: "table {table} has a row of over {megabytes} MB, which cannot be captured",
        hint: "A stream or a history would miss the change. Drop it, or let it follow a dynamic table without the \
               large column.",
    }
    InternalWrite(relation: String) => {
        sqlstate: "42809",
        message: "cannot change {relation}, because freshet keeps changes, state or definitions in it",
        hint: "Leave the schema freshet out. Its tables shrink as readers catch up or are dropped.",
    }
    WouldCorrupt { action: String, why: &'static str, hint: &'static str } => {
        sqlstate: "42809",
        message: "cannot {action}, because {why}",
        hint: hint,
    }
    StillRead { dropped: String, readers: String } => {
        sqlstate: "2BP01",
        message: "cannot drop {dropped}, because it is read by {readers}",
        hint: "Drop those first, or use CASCADE, which leaves tables broken and streams stale.",
    }
    WouldLoseValues { relation: String, column: String, cause: String } => {
        sqlstate: "2BP01",
        message: "cannot drop the type of column {column} of {relation}, whose values cannot be kept as text: {cause}",
        hint: "Drop what uses that column first.",
    }

    // ---- Streams ----

    NotStream(relation: String) => {
        sqlstate: "42809",
        message: "{relation} is not a stream",
        hint: "The view freshet.streams lists them, and freshet.create_stream() makes one on a table.",
    }
    NoSuchStream(id: i32) => {
        sqlstate: "42704",
        message: "the view reads stream number {id}, which does not exist",
        hint: "A dump without data has no streams. Drop the view, and create the stream again.",
    }
    NotThroughView => {
        sqlstate: "0A000",
        message: "a stream can be read through its own view only",
        hint: "Select from the view that freshet.create_stream() made.",
    }
    NotStreamable { source_name: String, why: String, hint: &'static str } => {
        sqlstate: "0A000",
        message: "cannot create a stream on {source_name}: {why}",
        hint: hint,
    }
    StreamDenied { stream: String, needs: &'static str } => {
        sqlstate: "42501",
        message: "permission denied for stream {stream}",
        hint: needs,
    }
    SourceDenied { stream: String, cause: String } => {
        sqlstate: "42501",
        message: "permission denied for stream {stream}: {cause}",
        hint: "A stream's owner needs SELECT and TRIGGER on the source, and must be exempt from its row security.",
    }
    Stale { stream: String, cause: String } => {
        sqlstate: "55000",
        message: "stream {stream} is stale: {cause}",
        hint: "Some changes are lost to it. Call freshet.create_stream() with or_replace => true, and with \
               show_initial_rows => true to load its targets again.",
    }
    Blocked { stream: String, cause: String } => {
        sqlstate: "55000",
        message: "stream {stream} is stale for now: {cause}",
        hint: "Drop the views that use the column. If it is still stale then, create it again with or_replace => true.",
    }
    CopyHasOtherOwner(stream: String) => {
        sqlstate: "55000",
        message: "stream {stream} is stale: its copy of the view has another owner",
        hint: "Name the stream's owner in ALTER VIEW ... OWNER TO. The copy follows, and no change is lost.",
    }
    ViewChanged { stream: String, cause: String } => {
        sqlstate: "55000",
        message: "stream {stream} is stale: {cause}",
        hint: "It carries on once its view is back with the same columns. Or call freshet.create_stream() with \
               or_replace => true, and with show_initial_rows => true to load its targets again.",
    }
    WaitInVain { stream: String, why: &'static str } => {
        sqlstate: "25000",
        message: "this transaction cannot wait for new changes of stream {stream}, because {why}",
        hint: "Call freshet.wait_for_data() in a transaction of its own, at the isolation level READ COMMITTED.",
    }
    CannotSaveRows(cause: String) => {
        sqlstate: "58030",
        message: "could not keep the rows of a stream in a temporary file: {cause}",
        hint: "Check the free space in the server's data directory.",
    }
    Undelivered { stream: String, cause: String } => {
        sqlstate: "55000",
        message: "cannot replace stream {stream}: it has unconsumed changes from before it became stale ({cause})",
        hint: "Consume those changes first. To give them up, call freshet.advance_stream() or drop the stream.",
    }
    HiddenMoves { source_name: String } => {
        sqlstate: "0A000",
        message: "an append_only stream cannot follow {source_name}, because that is a partition with partitions",
        hint: "PostgreSQL does not tell a row that moves between those partitions from one that comes from outside. \
               Follow the top table or a leaf partition, or use another mode.",
    }
    ReadUnknown(stream: String) => {
        sqlstate: "55000",
        message: "cannot tell which changes of stream {stream} were read: it may have been read on a standby",
        hint: "Read the stream on the primary, and call freshet.advance_stream() in the same transaction.",
    }
    ConsumedSince(stream: String) => {
        sqlstate: "40001",
        message: "could not serialize access: stream {stream} was consumed after this transaction first saw it",
        hint: "Retry the transaction.",
    }
    ConsumedIntoTemporary(stream: String) => {
        sqlstate: "25P01",
        message: "cannot consume stream {stream} into a temporary table outside a transaction block",
        hint: "A crash would lose the changes. Put BEGIN before it, and COMMIT once they are stored for good.",
    }

    // ---- Tasks ----

    TaskExists(task: String) => {
        sqlstate: "42710",
        message: "task {task} already exists",
        hint: "Choose another name, or pass or_replace => true or if_not_exists => true.",
    }
    NoSuchTask(task: String) => {
        sqlstate: "42704",
        message: "task {task} does not exist",
        hint: "The view freshet.tasks lists them.",
    }
    NotInTask { task: String, command: String } => {
        sqlstate: "25001",
        message: "task {task} cannot run {command}, because its statements run in one transaction",
        hint: "Pass atomic => false, and each statement commits by itself.",
    }
    TaskHasNoClient(task: String) => {
        sqlstate: "0A000",
        message: "task {task} cannot run COPY with STDIN or STDOUT, because it has no client",
        hint: "Copy from or to a file on the server.",
    }
    TaskNeedsScheduler { task: String, command: String } => {
        sqlstate: "25001",
        message: "cannot execute task {task} in your transaction, because it runs {command}",
        hint: "Give it a schedule or a condition, and call freshet.resume_task(). Or send its statements yourself.",
    }
    TaskLeftTransactionOpen(task: String) => {
        sqlstate: "25001",
        message: "task {task} has a BEGIN without a COMMIT, so that transaction was rolled back",
        hint: "End its SQL with COMMIT.",
    }
    TaskInterrupted(task: String) => {
        sqlstate: "57P01",
        message: "task {task} was interrupted, and some of its statements may have committed",
        hint: "The server's log may say why. With retries, such a run starts again from its first statement.",
    }
    InvalidFinalizer { task: String, root: String, fault: String } => {
        sqlstate: "42P17",
        message: "task {task} cannot be the finalizer of {root}, because {fault}",
        hint: "A root has one finalizer at most. A finalizer has no schedule and no after, and no task runs after it.",
    }
    TaskCycle(task: String) => {
        sqlstate: "42P17",
        message: "task {task} would run after itself, in a cycle",
        hint: "The column after of the view freshet.tasks shows what follows what.",
    }
    SeveralRoots { task: String, roots: String } => {
        sqlstate: "42P17",
        message: "task {task} would never run: it follows {roots}, whose runs are separate",
        hint: "Let them all run after one task, which has the schedule or the condition.",
    }
    TaskHasChildren { task: String, children: String } => {
        sqlstate: "2BP01",
        message: "cannot drop task {task}, because others run after it: {children}",
        hint: "Drop those tasks first, or replace them with another value for after or finalize.",
    }
    TaskRunning(task: String) => {
        sqlstate: "55006",
        message: "task {task} cannot be executed from its own run",
        hint: "A task never overlaps itself. Give it a condition to run it again when it ends.",
    }
    TaskTimedOut(task: String) => {
        sqlstate: "57014",
        message: "task {task} was cancelled, because it ran past its timeout",
        hint: "Replace it with a longer timeout, or with NULL for none.",
    }
    TaskTerminated(task: String) => {
        sqlstate: "57P01",
        message: "the worker of task {task} was terminated",
        hint: "The server's log may say why. To keep it from running again, call freshet.suspend_task().",
    }
    OwnerCannotConnect { task: String, owner: String } => {
        sqlstate: "28000",
        message: "task {task} cannot run on a schedule: its owner {owner} lacks LOGIN, or CONNECT on the database",
        hint: "Grant those, or run it with freshet.execute_task().",
    }

    // ---- Pipes ----

    PipeExists(pipe: String) => {
        sqlstate: "42710",
        message: "pipe {pipe} already exists",
        hint: "Choose another name, or pass or_replace => true or if_not_exists => true.",
    }
    NoSuchPipe(pipe: String) => {
        sqlstate: "42704",
        message: "pipe {pipe} does not exist",
        hint: "The view freshet.pipes lists them.",
    }
    PipeBroken(pipe: String) => {
        sqlstate: "42P01",
        message: "pipe {pipe} is broken: its table was dropped",
        hint: "Give it a table with or_replace => true.",
    }
    PipeLoading(pipe: String) => {
        sqlstate: "55006",
        message: "pipe {pipe} cannot be refreshed from its own load",
    }
    InvalidTarget(relation: String) => {
        sqlstate: "42809",
        message: "a pipe cannot load {relation}",
        hint: "Give it an ordinary or partitioned table that is neither temporary nor unlogged, and that freshet does not fill.",
    }
    MayNotReadFiles(owner: String) => {
        sqlstate: "42501",
        message: "permission denied to read the server's files: a pipe's owner needs pg_read_server_files",
        hint: format!("A superuser can run GRANT pg_read_server_files TO {owner}."),
    }
    MayNotInsert(table: String) => {
        sqlstate: "42501",
        message: "permission denied for {table}",
        hint: "A pipe's owner needs INSERT on the table, and USAGE on its schema.",
    }
    UnreadFolder { directory: String, cause: String, is_denied: bool } => {
        sqlstate: if *is_denied { "42501" } else { "58P01" },
        message: "could not read the folder \"{directory}\": {cause}",
        hint: "The folder must be on the server, and open to the system user that runs PostgreSQL.",
    }
    /// The file has to change before it can be loaded.
    BadFile(fault: String) => {
        sqlstate: "22P04",
        message: "{fault}",
    }
    UnreadFile(fault: String) => {
        sqlstate: "58030",
        message: "{fault}",
    }
    LoadTerminated => {
        sqlstate: "57P01",
        message: "its worker was terminated",
    }
    LoaderCannotConnect(owner: String) => {
        sqlstate: "28000",
        message: "its owner {owner} lacks LOGIN, or CONNECT on the database",
    }

    // ---- Snapshots ----

    NotSnapshot { table: String, why: String } => {
        sqlstate: "42809",
        message: "{table} cannot be carried on as a snapshot: {why}",
        hint: "Name a table that dbt snapshot wrote, and give its own names in column_names.",
    }
    SnapshotColumnTaken(column: String) => {
        sqlstate: "42701",
        message: "the source has a column {column}, which the snapshot needs for itself",
        hint: "Leave that column out of the source, or choose another name in column_names.",
    }
    NullKey { table: String, part: String } => {
        sqlstate: "23502",
        message: "snapshot {table} cannot record a row whose key {part} is NULL",
        hint: "Correct the source, or leave such rows out with a query. The next run records all that is pending.",
    }
    Unrecordable { table: String, key: String, fault: KeyFault } => {
        sqlstate: fault.sqlstate(),
        message: "snapshot {table} cannot record the key ({key}): {fault}",
        hint: fault.hint(),
    }

    // ---- Histories and dimensions ----

    NoHistory { source_name: String, why: String, hint: &'static str } => {
        sqlstate: "0A000",
        message: "cannot keep a history of {source_name}: {why}",
        hint: hint,
    }
    NoSurrogateKey { column: String, why: String } => {
        sqlstate: "0A000",
        message: "cannot make surrogate keys of column {column}: {why}",
        hint: "Change the setting if one is named. Otherwise use a column that identifies the value as text.",
    }
    AddedColumnTaken { relation: String, column: String } => {
        sqlstate: "42701",
        message: "{relation} has a column {column}, and each version gets one of that name",
        hint: "Give the added column another name with column_names.",
    }
    NullInKey(key: String) => {
        sqlstate: "23502",
        message: "the row with {key} has a NULL among the values that identify it",
        hint: "Correct or delete that row in the source, then refresh.",
    }
    RepeatedKey(key: String) => {
        sqlstate: "23505",
        message: "more than one row has {key}",
        hint: "Correct or delete one of them, then refresh. In a dimension, a further column in sequence_by can break \
               the tie.",
    }
    LateStart(start: String) => {
        sqlstate: "23P01",
        message: "a version would start at {start}, which is not before valid_to_current",
        hint: "Give a later valid_to_current with or_replace => true, or correct that event.",
    }
    CorrectedSince(table: String) => {
        sqlstate: "40001",
        message: "could not serialize access: a version in {table} was changed during its refresh",
        hint: "Retry the transaction.",
    }
    VersionAltered { table: String, by: String } => {
        sqlstate: "55000",
        message: "a version was not written to {table} as it should be, because of its {by}",
        hint: "It must let versions be inserted and closed. Change or drop it, and the next refresh records all that \
               is pending.",
    }
    UnrecordedStates { table: String, cause: String } => {
        sqlstate: "55000",
        message: "history {table} would lose committed states that it cannot record: {cause}",
        hint: "Mend that cause first. To give those states up, copy the history with CREATE TABLE AS and drop it.",
    }

    // ---- Reading and checking versions ----

    NoVersions(relation: String) => {
        sqlstate: "42809",
        message: "{relation} is not a snapshot, a history or a type 2 dimension",
        hint: "as_of takes a NULL of such a table's type. check_history takes any table, given key, valid_from and \
               valid_to.",
    }
    NotDated { table: String, column: String } => {
        sqlstate: "42804",
        message: "the versions of {table} are not dated: it has no date or timestamp column {column}",
        hint: "Compare its bounds yourself: valid_from <= x AND (valid_to IS NULL OR x < valid_to).",
    }
    CheckDenied(table: String) => {
        sqlstate: "42501",
        message: "permission denied to check the versions of {table}",
        hint: "That needs SELECT on all of the table, and exemption from its row security.",
    }
    VariadicArray => {
        sqlstate: "0A000",
        message: "surrogate_key cannot take its arguments as a VARIADIC array",
        hint: "List the values as separate arguments.",
    }

    // ---- Shards ----

    ShardFailed { server: String, cause: String, code: String } => {
        sqlstate: code.as_str(),
        message: "shard {server} failed: {cause}",
        hint: "A table keeps its rows while a shard fails, and catches up with the first refresh that all its shards answer.",
    }
    ShardAhead { table: String, server: String } => {
        sqlstate: "40001",
        message: "could not verify {table}: it has later rows of shard {server} than this transaction sees",
        hint: "Refresh the table and commit. Then verify it in a new transaction.",
    }
    NoFragment(why: String) => {
        sqlstate: "0A000",
        message: "cannot keep a fragment: {why}",
    }
    QueryNotRunnable { reason: String, cause: String } => {
        sqlstate: "0A000",
        message: "the refresh has to run its query itself, because {reason}, and cannot: {cause}",
        hint: "If its transaction has changed a distributed table, commit that before the refresh.",
    }
    NoPage => {
        sqlstate: "55000",
        message: "this server has no such answer for a hub",
    }
    BadMessage(cause: String) => {
        sqlstate: "08P01",
        message: "a message between a hub and a shard is malformed: {cause}",
        hint: "Install the same release of freshet on both.",
    }

    // ---- The extension itself ----

    Restoring => {
        sqlstate: "55P03",
        message: "the database is being restored from a dump",
        hint: "Try again when the session that restores it has ended. freshet.health shows which that is.",
    }
    VersionMismatch { library: &'static str, installed: String } => {
        sqlstate: "55000",
        message: "the freshet library is version {library}, but the extension in this database is version {installed}",
        hint: "If the library is newer, run ALTER EXTENSION freshet UPDATE. \
               If it is older, install the newer one and reconnect, or restart a server that preloads it. \
               Changes are captured meanwhile.",
    }
    Internal(fault: String) => {
        sqlstate: "XX000",
        message: "freshet: {fault}",
        hint: "This is a fault in freshet. Please report it, with the statement.",
    }
}

fn wrong_kind_hint(call: &str) -> &'static str {
    if call == "verify" || call == "diff" {
        "freshet.check_history() checks a table of versions."
    } else if call.starts_with("create_") {
        "Choose another name, or drop that table first."
    } else if call.starts_with("refresh_mode") {
        "Only its target_lag can be altered. Create it with or_replace => true for its other options."
    } else {
        "Create a dynamic table that selects from it, and use that."
    }
}
