//! How each error is shown: its SQLSTATE and its way out.

use super::kinds::{Error, KeyFault, Report};
use super::syntax_hints;

impl Error {
    pub fn sqlstate(&self) -> &str {
        match self {
            Self::NullArgument(_) => "22004",
            Self::InvalidOption { .. } => "22023",
            Self::InvalidQuery(_) | Self::NotIncremental(_) | Self::Temporary(_) => "0A000",
            Self::InvalidName(_) => "42602",
            Self::RepeatedColumn(_) => "42701",
            Self::Syntax(_) => "42601",
            Self::Untranslatable(_) | Self::AliasInSubquery(_) => "0A000",
            Self::UnknownExclusion(_) => "42703",
            Self::AmbiguousAlias(_) => "42702",
            Self::AlreadyExists(_) => "42P07",
            Self::Dropped(_) => "42P01",
            Self::NotDynamicTable(_) | Self::WrongKind { .. } | Self::DirectWrite(_) | Self::OwnColumns(_) => "42809",
            Self::NotOwner(_) | Self::NotReadable(_) => "42501",
            Self::UnknownColumn { .. } => "42703",
            Self::NotStream(_) => "42809",
            Self::NoSuchStream(_) => "42704",
            Self::NotThroughView | Self::NotStreamable { .. } => "0A000",
            Self::RowTooLarge { .. } => "54000",
            Self::StreamDenied { .. } | Self::SourceDenied { .. } => "42501",
            Self::Stale { .. } | Self::Blocked { .. } => "55000",
            Self::ConsumedSince(_) | Self::CorrectedSince(_) => "40001",
            Self::ConsumedIntoTemporary(_) => "25P01",
            Self::WouldCorrupt { .. } | Self::InternalWrite(_) => "42809",
            Self::Cycle(_) => "42P17",
            Self::Broken { .. } => "55000",
            Self::SourceInUse { .. } => "55006",
            Self::RefreshedSince(_) | Self::ReshapedSince(_) => "40001",
            Self::StillRead { .. } | Self::WouldLoseValues { .. } => "2BP01",
            Self::ReadOnly(_) => "25006",
            Self::NoHistory { .. } | Self::VariadicArray => "0A000",
            Self::AddedColumnTaken { .. } => "42701",
            Self::NullInKey(_) => "23502",
            Self::RepeatedKey(_) => "23505",
            Self::LateStart(_) => "23P01",
            Self::VersionAltered { .. } | Self::UnrecordedStates { .. } => "55000",
            Self::NoVersions(_) => "42809",
            Self::NotDated { .. } => "42804",
            Self::TaskExists(_) => "42710",
            Self::NoSuchTask(_) => "42704",
            Self::NotInTask { .. } => "25001",
            Self::TaskCycle(_) | Self::SeveralRoots { .. } => "42P17",
            Self::TaskHasChildren { .. } => "2BP01",
            Self::TaskRunning(_) => "55006",
            Self::Guest | Self::CatalogDenied(_) | Self::CheckDenied(_) | Self::LiveViewNotGranted(_) => "42501",
            Self::Unvouched { .. } => "42501",
            Self::Restoring => "55P03",
            Self::TaskTimedOut(_) => "57014",
            Self::TaskTerminated(_) => "57P01",
            Self::OwnerCannotConnect { .. } => "28000",
            Self::NotSnapshot { .. } => "42809",
            Self::SnapshotColumnTaken(_) => "42701",
            Self::NullKey { .. } | Self::Unrecordable { fault: KeyFault::Undated, .. } => "23502",
            Self::Unrecordable { fault: KeyFault::TooEarly, .. } => "23P01",
            Self::Unrecordable { .. } => "23505",
            Self::InvalidCondition(_) => "22023",
            Self::WouldLoseFrozenRows { .. } | Self::FrozenIsNotLive(_) | Self::NoPreview => "55000",
            Self::WouldChangeFrozenRows { .. } => "55000",
            Self::WouldDeleteReferencedRows { .. } => "2BP01",
            Self::TriggerInterferes(_) => "09000",
            Self::LiveViewUnderRowSecurity(_) => "42501",
            Self::TooManyRows => "21000",
            Self::VersionMismatch { .. } => "55000",
            Self::MissingRow => "XX001",
            Self::Internal(_) => "XX000",
            Self::Postgres(report) => &report.sqlstate,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::InvalidOption { valid, .. } => return Some(format!("Valid values: {valid}.")),
            Self::NullArgument(_) => "Pass a value, or leave the argument out if it has a default.",
            Self::InvalidName(_) => "The first argument is a name or schema.name. One with spaces needs double quotes.",
            Self::InvalidQuery(_) => {
                "Give one SELECT that reads permanent tables and views. A task can run other SQL, and read streams."
            }
            Self::RepeatedColumn(_) => "Rename one with AS, or list the columns in place of *.",
            Self::Dropped(_) => "It has been dropped. Look its name up again.",
            Self::NotOwner(_) => "Call it as the owner, or as a member of that role. freshet's views show who that is.",
            Self::ReadOnly(_) => "Call it on the primary, in a transaction that may write.",
            Self::TaskTerminated(_) => {
                "The server's log may say why. To keep it from running again, call freshet.suspend_task()."
            }
            Self::MissingRow => "Call freshet.refresh() with rebuild => true.",
            Self::Internal(_) => "This is a fault in freshet. Please report it, with the statement.",
            Self::NotIncremental(_) => "Remove that cause, or pass refresh_mode => 'auto' to recompute it in full.",
            Self::Untranslatable(_) => {
                "They work in SELECT, INSERT, UPDATE, DELETE, MERGE and CREATE TABLE or VIEW AS."
            }
            Self::UnknownExclusion(_) => "Name the columns without their table, and quote those that have capitals.",
            Self::AmbiguousAlias(_) => "Give the columns of the select list different names.",
            Self::AliasInSubquery(_) => "Compare it outside the subquery, as in n <= (SELECT ...).",
            Self::InvalidCondition(_) => {
                "Give one condition on the table's own columns, such as day < current_date - 30."
            }
            Self::WouldLoseFrozenRows { .. } => {
                "Add new columns at the end, or clear immutable_where to rebuild every row."
            }
            Self::NotSnapshot { .. } => "Name a table that dbt snapshot wrote, and give its own names in column_names.",
            Self::SnapshotColumnTaken(_) => {
                "Leave that column out of the source, or choose another name in column_names."
            }
            Self::NullKey { .. } | Self::Unrecordable { fault: KeyFault::Repeated | KeyFault::Undated, .. } => {
                "Correct the source, or leave such rows out with a query. The next run records all that is pending."
            }
            Self::Unrecordable { fault: KeyFault::SeveralOpen, .. } => {
                "Close or delete all of its open versions but one."
            }
            Self::Unrecordable { .. } => "Correct that version's interval, then run it again.",
            Self::LiveViewNotGranted(_) => {
                "Grant SELECT on the table, or on the whole live view. A view over it does not pass that on."
            }
            Self::WouldChangeFrozenRows { .. } => {
                "Replace its query with one that casts the column to the type that the table has."
            }
            Self::WouldDeleteReferencedRows { .. } => "Drop that column's constraints, or the foreign key, first.",
            Self::TriggerInterferes(_) => {
                "Make the trigger return its row unchanged, and compute the value in the query."
            }
            Self::LiveViewUnderRowSecurity(_) => {
                "Policies cannot filter pending rows. Read the table, or filter a view that has its owner's rights."
            }
            Self::FrozenIsNotLive(_) => "Clear it with alter_dynamic_table(name, immutable_where => '').",
            Self::Temporary(_) => "Name a schema that is not temporary.",
            Self::AlreadyExists(_) | Self::TaskExists(_) => {
                "Choose another name, or pass or_replace => true or if_not_exists => true."
            }
            Self::NotDynamicTable(_) => {
                "The view freshet.dynamic_tables lists them. To reuse the name of another relation, drop that first."
            }
            Self::WrongKind { call: "verify", .. } => "freshet.check_history() checks a table of versions.",
            Self::WrongKind { call, .. } if call.starts_with("create_") => {
                "Choose another name, or drop that table first."
            }
            Self::WrongKind { call, .. } if call.starts_with("refresh_mode") => {
                "Only its target_lag can be altered. Create it with or_replace => true for its other options."
            }
            Self::WrongKind { .. } => "Create a dynamic table that selects from it, and use that.",
            Self::NotReadable(_) => {
                "Grant SELECT on it. Stored SQL runs as its owner, so there the owner needs that right."
            }
            Self::UnknownColumn { valid, .. } => return Some(format!("Its columns are: {valid}.")),
            Self::NotStream(_) => {
                "The view freshet.streams lists them, and freshet.create_stream() makes one on a table."
            }
            Self::NoSuchStream(_) => "A dump without data has no streams. Drop the view, and create the stream again.",
            Self::NotThroughView => "Select from the view that freshet.create_stream() made.",
            Self::NotStreamable { hint, .. } | Self::StreamDenied { needs: hint, .. } => hint,
            Self::RowTooLarge { .. } => {
                "A stream or a history would miss the change. Drop it, or let it follow a dynamic table without the large column."
            }
            Self::SourceDenied { .. } => {
                "A stream's owner needs SELECT and TRIGGER on the source, and must be exempt from its row security."
            }
            Self::Stale { .. } => {
                "Some changes are lost to it. Call freshet.create_stream() with or_replace => true, and with show_initial_rows => true to load its targets again."
            }
            Self::Blocked { .. } => {
                "Drop the views that use the column. If it is still stale then, create it again with or_replace => true."
            }
            Self::ConsumedSince(_) | Self::CorrectedSince(_) => "Retry the transaction.",
            Self::ConsumedIntoTemporary(_) => {
                "A crash would lose the changes. Put BEGIN before it, and COMMIT once they are stored for good."
            }
            Self::DirectWrite(_) => {
                "Change its sources, then call freshet.refresh(). freshet.detach() makes it a plain table."
            }
            Self::OwnColumns(_) => {
                "It has its query's columns. Create it with or_replace => true, or make it a plain table with freshet.detach()."
            }
            Self::WouldCorrupt { hint, .. } => hint,
            Self::InternalWrite(_) => {
                "Leave the schema freshet out. Its tables shrink as readers catch up or are dropped."
            }
            Self::Cycle(_) => "The view freshet.lineage shows what reads what.",
            Self::Broken { .. } => "Restore what its query reads, or give it a new query with or_replace => true.",
            Self::SourceInUse { .. } => "Refresh after the statement has ended, or leave it to the scheduler.",
            Self::RefreshedSince(_) | Self::ReshapedSince(_) => "Retry the transaction.",
            Self::StillRead { .. } => "Drop those first, or use CASCADE, which leaves tables broken and streams stale.",
            Self::WouldLoseValues { .. } => "Drop what uses that column first.",
            Self::NoHistory { hint, .. } => hint,
            Self::AddedColumnTaken { .. } => "Give the added column another name with column_names.",
            Self::LateStart(_) => "Give a later valid_to_current with or_replace => true, or correct that event.",
            Self::VersionAltered { .. } => {
                "It must let versions be inserted and closed. Change or drop it, and the next refresh records all that is pending."
            }
            Self::UnrecordedStates { .. } => {
                "Mend that cause first. To give those states up, copy the history with CREATE TABLE AS and drop it."
            }
            Self::NullInKey(_) => "Correct or delete that row in the source, then refresh.",
            Self::RepeatedKey(_) => {
                "Correct or delete one of them, then refresh. In a dimension, a further column in sequence_by can break the tie."
            }
            Self::NoVersions(_) => {
                "as_of takes a NULL of such a table's type. check_history takes any table, given key, valid_from and valid_to."
            }
            Self::NotDated { .. } => {
                "Compare its bounds yourself: valid_from <= x AND (valid_to IS NULL OR x < valid_to)."
            }
            Self::VariadicArray => "List the values as separate arguments.",
            Self::VersionMismatch { .. } => {
                "If the library is newer, run ALTER EXTENSION freshet UPDATE. If it is older, install the newer one and reconnect, or restart a server that preloads it. Changes are captured meanwhile."
            }
            Self::NoSuchTask(_) => "The view freshet.tasks lists them.",
            Self::NotInTask { .. } => "Leave that statement out. To commit in between, make two tasks and use after.",
            Self::TaskCycle(_) => "The column after of the view freshet.tasks shows what follows what.",
            Self::SeveralRoots { .. } => "Let them all run after one task, which has the schedule or the condition.",
            Self::TaskHasChildren { .. } => "Drop those tasks first, or replace them with another value for after.",
            Self::TaskRunning(_) => "A task never overlaps itself. Give it a condition to run it again when it ends.",
            Self::Guest => "Connect as its owner. A task can also be left to the scheduler.",
            Self::Unvouched { remedy, .. } => {
                let choice = "Give it to an ordinary role, or name the superuser to confirm that you trust it";
                return Some(format!("{choice}: {remedy}"));
            }
            Self::Restoring => {
                "Try again when the session that restores it has ended. freshet.health shows which that is."
            }
            Self::CatalogDenied(_) => "Only freshet's functions, and a superuser's restore, write to its tables.",
            Self::CheckDenied(_) => "That needs SELECT on all of the table, and exemption from its row security.",
            Self::TaskTimedOut(_) => "Replace it with a longer timeout, or with NULL for none.",
            Self::OwnerCannotConnect { .. } => "Grant those, or run it with freshet.execute_task().",
            Self::Syntax(_) | Self::NoPreview | Self::TooManyRows | Self::Postgres(_) => return None,
        };
        Some(hint.into())
    }

    pub fn report(self) -> Report {
        match self {
            Self::Postgres(report) => {
                Report { hint: syntax_hints::hint(&report).map(String::from).or(report.hint), ..*report }
            }
            _ => Report {
                sqlstate: self.sqlstate().into(),
                message: self.to_string(),
                hint: self.hint(),
                ..Report::default()
            },
        }
    }

    /// Adds a sentence to the detail.
    pub fn with_detail(self, sentence: String) -> Self {
        let mut report = self.report();
        report.detail = Some(report.detail.map_or(sentence.clone(), |detail| format!("{detail}\n{sentence}")));
        Self::Postgres(Box::new(report))
    }

    pub fn without_context(self) -> Self {
        match self {
            Self::Postgres(report) => Self::Postgres(Box::new(Report { context: None, ..*report })),
            own => own,
        }
    }

    /// Replaces the hint.
    pub fn with_hint(self, hint: &str) -> Self {
        Self::Postgres(Box::new(Report { hint: Some(hint.into()), ..self.report() }))
    }
}
