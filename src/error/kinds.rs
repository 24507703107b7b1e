//! Every error, with its message. `report.rs` adds its SQLSTATE and its hint.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{0} must not be NULL")]
    NullArgument(&'static str),
    #[error("invalid value for {option}: \"{value}\"")]
    InvalidOption { option: &'static str, value: String, valid: String },
    #[error("invalid name syntax: \"{0}\"")]
    InvalidName(String),
    #[error("the query {0}")]
    InvalidQuery(String),
    #[error("the query has more than one column named \"{0}\"")]
    RepeatedColumn(String),
    #[error("the query cannot be refreshed incrementally: {0}")]
    NotIncremental(String),
    #[error("{0}")]
    Syntax(String),
    #[error("QUALIFY and * EXCEPT (...) cannot be used {0}")]
    Untranslatable(&'static str),
    #[error("column {0} in EXCEPT (...) is not among the columns of its *")]
    UnknownExclusion(String),
    #[error("QUALIFY \"{0}\" is ambiguous")]
    AmbiguousAlias(String),
    #[error("a subquery in QUALIFY cannot refer to \"{0}\", which calls a window, aggregate or volatile function")]
    AliasInSubquery(String),
    #[error("relation {0} cannot be temporary")]
    Temporary(String),
    #[error("relation {0} already exists")]
    AlreadyExists(String),
    #[error("relation with OID {0} does not exist")]
    Dropped(u32),
    #[error("{0} is not a dynamic table")]
    NotDynamicTable(String),
    #[error("{table} is a {kind}, so {call} does not apply to it")]
    WrongKind { table: String, kind: &'static str, call: &'static str },
    #[error("must be owner of {0}")]
    NotOwner(String),
    #[error("permission denied for {0}")]
    NotReadable(String),
    #[error("column \"{column}\" of {relation} does not exist")]
    UnknownColumn { column: String, relation: String, valid: String },
    #[error("{0} is not a stream")]
    NotStream(String),
    #[error("the view reads stream number {0}, which does not exist")]
    NoSuchStream(i32),
    #[error("a stream can be read through its own view only")]
    NotThroughView,
    #[error("cannot create a stream on {source_name}: {why}")]
    NotStreamable { source_name: String, why: String, hint: &'static str },
    #[error("table {table} has a row of over {megabytes} MB, which cannot be captured")]
    RowTooLarge { table: String, megabytes: usize },
    #[error("permission denied for stream {stream}")]
    StreamDenied { stream: String, needs: &'static str },
    #[error("permission denied for stream {stream}: {cause}")]
    SourceDenied { stream: String, cause: String },
    #[error("stream {stream} is stale: {cause}")]
    Stale { stream: String, cause: String },
    #[error("stream {stream} is stale for now: {cause}")]
    Blocked { stream: String, cause: String },
    #[error("could not serialize access: stream {0} was consumed after this transaction first saw it")]
    ConsumedSince(String),
    #[error("cannot consume stream {0} into a temporary table outside a transaction block")]
    ConsumedIntoTemporary(String),
    #[error("cannot write to dynamic table {0}")]
    DirectWrite(String),
    #[error("cannot add or drop a column of dynamic table {0}")]
    OwnColumns(String),
    #[error("cannot {action}, because {why}")]
    WouldCorrupt { action: String, why: &'static str, hint: &'static str },
    #[error("cannot change {0}, because freshet keeps changes, state or definitions in it")]
    InternalWrite(String),
    #[error("dynamic table {0} would read itself")]
    Cycle(String),
    #[error("dynamic table {table} is broken: {cause}")]
    Broken { table: String, cause: String },
    #[error("cannot drop {dropped}, because it is read by {readers}")]
    StillRead { dropped: String, readers: String },
    #[error("cannot drop the type of column {column} of {relation}, whose values cannot be kept as text: {cause}")]
    WouldLoseValues { relation: String, column: String, cause: String },
    #[error("could not serialize access: a source of {0} was changed by DDL after this transaction's snapshot")]
    ReshapedSince(String),
    #[error("cannot refresh {table} while its source {written} is being written")]
    SourceInUse { table: String, written: String },
    #[error("could not serialize access: {0} was refreshed after this transaction's snapshot")]
    RefreshedSince(String),
    #[error("cannot execute {0} in a read-only transaction")]
    ReadOnly(&'static str),
    #[error("cannot keep a history of {source_name}: {why}")]
    NoHistory { source_name: String, why: String, hint: &'static str },
    #[error("{relation} has a column {column}, and each version gets one of that name")]
    AddedColumnTaken { relation: String, column: String },
    #[error("the row with {0} has a NULL among the values that identify it")]
    NullInKey(String),
    #[error("more than one row has {0}")]
    RepeatedKey(String),
    #[error("a version would start at {0}, which is not before valid_to_current")]
    LateStart(String),
    #[error("could not serialize access: a version in {0} was changed during its refresh")]
    CorrectedSince(String),
    #[error("a version was not written to {table} as it should be, because of its {by}")]
    VersionAltered { table: String, by: String },
    #[error("history {table} would lose committed states that it cannot record: {cause}")]
    UnrecordedStates { table: String, cause: String },
    #[error("{0} is not a snapshot, a history or a type 2 dimension")]
    NoVersions(String),
    #[error("the versions of {table} are not dated: it has no date or timestamp column {column}")]
    NotDated { table: String, column: String },
    #[error("surrogate_key cannot take its arguments as a VARIADIC array")]
    VariadicArray,
    #[error("task {0} already exists")]
    TaskExists(String),
    #[error("task {0} does not exist")]
    NoSuchTask(String),
    #[error("task {task} cannot run {command}, because its statements run in one transaction")]
    NotInTask { task: String, command: String },
    #[error("task {0} would run after itself, in a cycle")]
    TaskCycle(String),
    #[error("task {task} would never run: it follows {roots}, whose runs are separate")]
    SeveralRoots { task: String, roots: String },
    #[error("cannot drop task {task}, because others run after it: {children}")]
    TaskHasChildren { task: String, children: String },
    #[error("task {0} cannot be executed from its own run")]
    TaskRunning(String),
    #[error("stored SQL cannot use temporary objects in another role's session")]
    Guest,
    #[error("{object} is on hold: it may have passed from an ordinary role to a superuser")]
    Unvouched { object: String, remedy: String },
    #[error("the database is being restored from a dump")]
    Restoring,
    #[error("permission denied for {0}")]
    CatalogDenied(String),
    #[error("permission denied to check the versions of {0}")]
    CheckDenied(String),
    #[error("task {0} was cancelled, because it ran past its timeout")]
    TaskTimedOut(String),
    #[error("the worker of task {0} was terminated")]
    TaskTerminated(String),
    #[error("task {task} cannot run on a schedule: its owner {owner} lacks LOGIN, or CONNECT on the database")]
    OwnerCannotConnect { task: String, owner: String },
    #[error("{table} cannot be carried on as a snapshot: {why}")]
    NotSnapshot { table: String, why: String },
    #[error("the source has a column {0}, which the snapshot needs for itself")]
    SnapshotColumnTaken(String),
    #[error("snapshot {table} cannot record a row whose key {part} is NULL")]
    NullKey { table: String, part: String },
    #[error("snapshot {table} cannot record the key ({key}): {fault}")]
    Unrecordable { table: String, key: String, fault: KeyFault },
    #[error("permission denied for the live rows of {0}")]
    LiveViewNotGranted(String),
    #[error("immutable_where {0}")]
    InvalidCondition(String),
    #[error("dynamic table {table} has immutable rows, which would lose their column {column}")]
    WouldLoseFrozenRows { table: String, column: String },
    #[error("dynamic table {table} has immutable rows whose values in column {column} do not fit the type {of}")]
    WouldChangeFrozenRows { table: String, column: String, of: String },
    #[error("column {column} of {table} cannot take its new type without deleting rows that a foreign key refers to")]
    WouldDeleteReferencedRows { table: String, column: String },
    #[error("a BEFORE trigger changed or skipped a row of {0}, which must equal its query")]
    TriggerInterferes(String),
    #[error("cannot read the live rows of {0}, because its row security applies to the reader")]
    LiveViewUnderRowSecurity(String),
    #[error("dynamic table {0} has immutable_where, so it cannot have a live view")]
    FrozenIsNotLive(String),
    #[error("a step of a preview reads a store that an earlier one would have written")]
    NoPreview,
    #[error("more than one row returned by a subquery used as an expression")]
    TooManyRows,
    #[error("the freshet library is version {library}, but the extension in this database is version {installed}")]
    VersionMismatch { library: &'static str, installed: String },
    #[error("a row to delete was not there")]
    MissingRow,
    #[error("freshet: {0}")]
    Internal(String),
    #[error("{}", .0.message)]
    Postgres(Box<Report>),
}

/// Why recording a key would corrupt a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum KeyFault {
    #[error("the source has it more than once")]
    Repeated,
    #[error("its updated_at is NULL")]
    Undated,
    #[error("it has more than one open version")]
    SeveralOpen,
    #[error("its last version starts or ends too late for another to follow now")]
    TooEarly,
}

/// An error as PostgreSQL shows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub sqlstate: String,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// The user's SQL, and the place in it that the error is about, in characters from 1.
    pub position: Option<(String, usize)>,
    /// The schema, table, column, data type and constraint that it is about.
    pub names: [Option<String>; 5],
    pub context: Option<String>,
    /// Whether a function's `RAISE` reported it, in which case its SQLSTATE can be any.
    pub is_from_raise: bool,
}

impl Error {
    pub fn internal(what: impl Into<String>) -> Self {
        Self::Internal(what.into())
    }

    /// Whether the values of some row may have caused it. A function may refuse a value with any SQLSTATE, as those
    /// of PostGIS do with `XX000`.
    pub fn is_about_data(&self) -> bool {
        match self {
            Self::Postgres(_) => !self.is_about_circumstances() && !self.is_missing_row(),
            _ => ["21", "22", "23514", "23502"].iter().any(|class| self.sqlstate().starts_with(class)),
        }
    }

    /// Whether it would end any other query as well: a cancel, a lock, a conflict, a lack of resources or damage.
    pub fn is_about_circumstances(&self) -> bool {
        let classes = ["08", "40", "53", "55P03", "57", "58", "72", "XX001", "XX002"];
        !self.is_from_raise() && classes.iter().any(|class| self.sqlstate().starts_with(class))
    }

    /// Whether its texts may hold a value from a row.
    pub fn may_quote_value(&self) -> bool {
        let is_denial = self.sqlstate() == "42501" && !self.is_from_raise();
        (self.is_about_data() && !is_denial) || self.sqlstate().starts_with("23")
    }

    fn is_from_raise(&self) -> bool {
        matches!(self, Self::Postgres(report) if report.is_from_raise)
    }

    /// Whether a name or a type in stored SQL no longer resolves.
    pub fn is_about_names(&self) -> bool {
        let state = self.sqlstate();
        (state.starts_with("42") && state != "42501")
            || state == "3F000"
            || matches!(self, Self::InvalidQuery(_) | Self::InvalidCondition(_))
    }

    pub fn is_about_locks(&self) -> bool {
        (self.sqlstate() == "55P03" && !self.is_from_raise()) || self.is_deadlock()
    }

    pub fn is_deadlock(&self) -> bool {
        self.sqlstate() == "40P01" && !self.is_from_raise()
    }

    pub fn is_missing_row(&self) -> bool {
        self.sqlstate() == Self::MissingRow.sqlstate() && self.to_string() == Self::MissingRow.to_string()
    }
}
